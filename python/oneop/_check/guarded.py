"""Runs a kernel straight from the table, in memory that shows exactly what it wrote."""

import math
from typing import Any

import torch
from torch import Tensor

from oneop._check.cases import Case
from oneop._core import abi
from oneop._hosts.torch import fake
from oneop._hosts.torch.compare import MismatchError

_MARGIN = 1 << 16  # bytes on either side
# Two fillings that differ in every byte, and are neither zero nor NaN in any dtype.
_FILLINGS = (0x5A, 0xA5)


def raw(tensor: Tensor | None) -> abi.Tensor:
    if tensor is None:
        return abi.Tensor(rank=abi.ABSENT)
    dtype = abi.DTYPE_NUMBERS[fake.dtype_name(tensor.dtype)]
    return abi.Tensor(tensor.data_ptr(), dtype, tensor.dim(), tuple(tensor.shape), tensor.stride())


def storage_bytes(tensor: Tensor) -> Tensor:
    """All the memory behind a tensor, including what its strides step over."""
    return tensor.new_empty(0, dtype=torch.uint8).set_(tensor.untyped_storage())


def as_the_kernel_gets(case: Case) -> list[Tensor | None]:
    return [
        tensor.contiguous() if tensor is not None and abi.Flag.CONTIGUOUS in port.flags else tensor
        for port, tensor in zip(case.operator.inputs, case.inputs, strict=True)
    ]


class _Fenced:
    def __init__(self, name: str, size: int, filling: int, device: torch.device) -> None:
        self.name, self.filling = name, filling
        self.whole = torch.full((size + 2 * _MARGIN,), filling, dtype=torch.uint8, device=device)
        self.inside = self.whole[_MARGIN : _MARGIN + size]
        self.address = self.whole.data_ptr() + _MARGIN

    def inspect(self) -> None:
        for side, fence in (
            ("before the start", self.whole[:_MARGIN]),
            ("past the end", self.whole[-_MARGIN:]),
        ):
            if (fence != self.filling).any():
                raise MismatchError(f"the kernel writes {side} of {self.name}")


def _context(device: torch.device, deterministic: bool) -> abi.Context:
    if device.type == "cpu":
        return abi.Context(device_index=-1)
    stream = torch.cuda.current_stream(device).cuda_stream
    return abi.Context(abi.DEVICES.index("cuda"), device.index, deterministic, stream)


def _run(case: Case, filling: int, deterministic: bool) -> list[Tensor]:
    """Returns each output's bytes, one row for each element."""
    operator, device = case.operator, case.inputs[0].device
    inputs = as_the_kernel_gets(case)
    memory = {
        port.name: storage_bytes(tensor)
        for port, tensor in zip(operator.inputs, inputs, strict=True)
        if tensor is not None
    }
    before = {name: tensor.clone() for name, tensor in memory.items()}
    fences, outputs = [], []
    for port, like in zip(
        operator.outputs, fake.allocate(operator, inputs, case.attributes), strict=True
    ):
        fences.append(_Fenced(port.name, like.nbytes, filling, device))
        outputs.append(raw(like))
        outputs[-1].data = fences[-1].address
    tensors: dict[str, Any] = {
        "inputs": (abi.Tensor * len(inputs))(*map(raw, inputs)),
        "outputs": (abi.Tensor * len(outputs))(*outputs),
    }
    context = _context(device, deterministic)
    size = operator.call("workspace", case.attributes, context=context, **tensors).workspace_bytes
    workspace = _Fenced("the workspace", size, filling, device)
    context.workspace = workspace.address
    operator.call("run", case.attributes, context=context, **tensors)
    for fence in (*fences, workspace):
        fence.inspect()
    for name, now in memory.items():
        if not torch.equal(now, before[name]):
            raise MismatchError(f"the kernel writes to its input {name}")
    counts = [math.prod(output.shape[: output.rank]) for output in outputs]
    return [
        fence.inside.view(count, len(fence.inside) // max(count, 1))
        for fence, count in zip(fences, counts, strict=True)
    ]


def check_writes(case: Case) -> None:
    """Raises MismatchError unless the kernel writes every output element and nothing else."""
    device = case.inputs[0].device.type
    deterministic = device not in case.operator.nondeterministic
    first, second = (_run(case, filling, deterministic) for filling in _FILLINGS)
    for port, a, b in zip(case.operator.outputs, first, second, strict=True):
        untouched = (a == _FILLINGS[0]).all(1) & (b == _FILLINGS[1]).all(1)
        if untouched.any():
            raise MismatchError(
                f"the kernel leaves element {int(untouched.nonzero()[0])} of {port.name} unwritten"
            )
        # On the CPU this runs on one thread, so even a nondeterministic kernel repeats itself.
        if torch.equal(a, b) or (device == "cuda" and not deterministic):
            continue
        order = ", or on the order of its threads" if device == "cuda" else ""
        raise MismatchError(
            f"{port.name} depends on memory that the kernel never initialised{order}"
        )
