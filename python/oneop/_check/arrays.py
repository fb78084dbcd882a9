"""Copies between PyTorch's tensors and NumPy's arrays, bfloat16 and float8 included."""

from typing import Any

import torch
from torch import Tensor

from oneop._hosts.torch.fake import dtype_name, is_narrow


def to_array(tensor: Tensor) -> Any:
    from oneop._hosts.numpy.arrays import dtype_named

    wide = tensor.float() if is_narrow(tensor.dtype) else tensor
    return wide.numpy(force=True).astype(dtype_named(dtype_name(tensor.dtype)), order="C")


def from_array(given: Any) -> Tensor:
    import numpy

    array = numpy.array(given, order="C")
    dtype = getattr(torch, array.dtype.name)
    if is_narrow(dtype):
        return torch.from_numpy(array.view(f"u{array.itemsize}")).view(dtype)
    return torch.from_numpy(array)
