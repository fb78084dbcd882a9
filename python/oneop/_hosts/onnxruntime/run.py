"""Runs an ONNX Runtime session on PyTorch tensors, including the dtypes that NumPy lacks."""

import ctypes
from collections.abc import Mapping
from typing import Any

import onnxruntime
import torch
from torch import Tensor

from oneop._core import abi
from oneop._hosts.torch.fake import as_bits, dtype_name, is_narrow


def _to_value(tensor: Tensor) -> Any:
    tensor = tensor.detach().cpu().contiguous()
    number = abi.DTYPE_NUMBERS[dtype_name(tensor.dtype)]
    if not is_narrow(tensor.dtype):
        return onnxruntime.OrtValue.ortvalue_from_numpy(tensor.numpy())
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(as_bits(tensor).numpy(), number)


def _to_tensor(value: Any) -> Tensor:
    tensor = torch.empty(value.shape(), dtype=getattr(torch, abi.DTYPES[value.element_type()]))
    if tensor.numel() > 0:
        ctypes.memmove(tensor.data_ptr(), value.data_ptr(), tensor.nbytes)
    return tensor


def run_session(
    session: onnxruntime.InferenceSession, inputs: Mapping[str, Tensor]
) -> list[Tensor]:
    """Inputs that the graph does not have are ignored."""
    feeds = {value.name: _to_value(inputs[value.name]) for value in session.get_inputs()}
    return [_to_tensor(value) for value in session.run_with_ort_values(None, feeds)]
