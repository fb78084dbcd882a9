"""Runs a CPU kernel straight from the table, in memory that shows exactly what it wrote."""

import ctypes
import math

import torch
from torch import Tensor

from oneop import _abi
from oneop._author.cases import Case
from oneop._torch import fake
from oneop._torch.compare import MismatchError

_MARGIN = 1 << 16  # bytes on either side
# Two fillings that differ in every byte, and are neither zero nor NaN in any dtype.
_FILLINGS = (0x5A, 0xA5)


def _raw(tensor: Tensor | None) -> _abi.Tensor:
    if tensor is None:
        return _abi.Tensor(rank=_abi.ABSENT)
    dtype = _abi.DTYPE_NUMBERS[fake.dtype_name(tensor.dtype)]
    return _abi.Tensor(tensor.data_ptr(), dtype, tensor.dim(), tuple(tensor.shape), tensor.stride())


class _Fenced:
    def __init__(self, name: str, size: int, filling: int) -> None:
        self.name, self.filling = name, filling
        self.whole = torch.full((size + 2 * _MARGIN,), filling, dtype=torch.uint8)
        self.inside = self.whole[_MARGIN : _MARGIN + size]

    def inspect(self) -> None:
        for side, fence in (
            ("before the start", self.whole[:_MARGIN]),
            ("past the end", self.whole[-_MARGIN:]),
        ):
            if (fence != self.filling).any():
                raise MismatchError(f"the kernel writes {side} of {self.name}")


def _run(case: Case, filling: int) -> list[Tensor]:
    """Returns each output's bytes, one row for each element."""
    operator = case.operator
    inputs = [
        it.contiguous() if it is not None and _abi.Flag.CONTIGUOUS in port.flags else it
        for port, it in zip(operator.inputs, case.inputs, strict=True)
    ]
    fences, outputs = [], []
    for port, like in zip(
        operator.outputs, fake.allocate(operator, inputs, case.attributes), strict=True
    ):
        fences.append(_Fenced(port.name, like.nbytes, filling))
        outputs.append(_raw(like))
        outputs[-1].data = fences[-1].whole.data_ptr() + _MARGIN
    tensors = (
        (_abi.Tensor * len(inputs))(*map(_raw, inputs)),
        (_abi.Tensor * len(outputs))(*outputs),
    )
    context, size = _abi.Context(device_index=-1), ctypes.c_int64()
    operator.call("workspace", case.attributes, *tensors, context, size)
    workspace = _Fenced("the workspace", size.value, filling)
    context.workspace = workspace.whole.data_ptr() + _MARGIN
    operator.call("run", case.attributes, *tensors, context)
    for fence in (*fences, workspace):
        fence.inspect()
    counts = [math.prod(it.shape[: it.rank]) for it in outputs]
    return [
        it.inside.view(count, len(it.inside) // max(count, 1))
        for it, count in zip(fences, counts, strict=True)
    ]


def check_writes(case: Case) -> None:
    """Raises MismatchError unless the kernel writes every output element and nothing beyond."""
    first, second = (_run(case, filling) for filling in _FILLINGS)
    for port, a, b in zip(case.operator.outputs, first, second, strict=True):
        untouched = (a == _FILLINGS[0]).all(1) & (b == _FILLINGS[1]).all(1)
        if untouched.any():
            raise MismatchError(
                f"the kernel leaves element {int(untouched.nonzero()[0])} of {port.name} unwritten"
            )
        if not torch.equal(a, b):
            raise MismatchError(f"{port.name} depends on memory that the kernel never initialised")
