"""Copies between PyTorch's tensors and NumPy's arrays, bfloat16 included."""

from typing import Any

import torch
from torch import Tensor

from oneop._hosts.torch.fake import dtype_name


def to_array(tensor: Tensor) -> Any:
    from oneop._hosts.numpy.arrays import dtype_named

    wide = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
    return wide.numpy(force=True).astype(dtype_named(dtype_name(tensor.dtype)), order="C")


def from_array(given: Any) -> Tensor:
    import numpy

    array = numpy.array(given, order="C")
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view("uint16")).view(torch.bfloat16)
    return torch.from_numpy(array)
