"""Runs a kernel straight from the table, in memory that shows what it read and wrote."""

import ctypes
import dataclasses
import functools
import mmap
from typing import Any, NamedTuple

import torch
from torch import Tensor

from oneop._check.cases import Case
from oneop._check.values import ORDINARY
from oneop._check.witness import Witness
from oneop._core import abi, system
from oneop._hosts.torch import fake
from oneop._hosts.torch.compare import MismatchError

_MARGIN = 1 << 14  # bytes on either side
# Two fillings that differ in every byte, and are neither zero nor NaN in any dtype.
_FILLING, _OTHER_FILLING = 0x5A, 0xA5
_POISON = 0xFF  # NaN in every floating-point type, so that it survives a weight of zero
_SMALL = 4096  # elements. Larger calls have no other kind of tail

_Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
_ParallelFor = ctypes.CFUNCTYPE(
    ctypes.c_int32, ctypes.c_void_p, ctypes.c_int64, _Task, ctypes.c_void_p
)


class KernelRefusedError(Exception):
    """The kernel raised an error, as it may for data that it does not take."""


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


def _before_a_forbidden_page(size: int) -> Tensor:
    pages = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = torch.frombuffer(mmap.mmap(-1, pages + mmap.PAGESIZE), dtype=torch.uint8)
    system.forbid_pages(memory.data_ptr() + pages, mmap.PAGESIZE)
    return memory[pages - size : pages]


class _Input:
    """A copy with the same strides, and with `filling` all round it and in its gaps."""

    def __init__(self, tensor: Tensor, filling: int, at_page_end: bool) -> None:
        shape, strides = tensor.shape, tensor.stride()
        last = sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
        size = (last + 1) * tensor.itemsize if tensor.numel() else 0
        start = _MARGIN + tensor.data_ptr() % 64
        if at_page_end:
            self.memory = _before_a_forbidden_page(start + size)
        else:
            self.memory = tensor.new_empty(start + size + _MARGIN, dtype=torch.uint8)
        inside = self.memory.fill_(filling)[start : start + size].view(tensor.dtype)
        if size:
            once = [extent if stride else 1 for extent, stride in zip(shape, strides, strict=True)]
            inside.as_strided(once, strides).copy_(tensor.as_strided(once, strides))
        self.before = self.memory.clone()
        self.raw = raw(tensor)
        self.raw.data = self.memory.data_ptr() + start


@functools.cache
def _fence(filling: int, device: torch.device) -> Tensor:
    return torch.full((_MARGIN,), filling, dtype=torch.uint8, device=device)


class _Fenced:
    """Memory to be written, between two fences."""

    def __init__(self, name: str, size: int, filling: int, device: torch.device) -> None:
        self.name, self.intact = name, _fence(filling, device)
        self.whole = torch.full((size + 2 * _MARGIN,), filling, dtype=torch.uint8, device=device)
        self.inside = self.whole[_MARGIN : _MARGIN + size]
        self.address = self.whole.data_ptr() + _MARGIN

    def inspect(self) -> None:
        if not _same(self.whole[:_MARGIN], self.intact):
            raise MismatchError(f"the kernel writes before the start of {self.name}")
        if not _same(self.whole[-_MARGIN:], self.intact):
            raise MismatchError(f"the kernel writes past the end of {self.name}")


def _same(a: Tensor, b: Tensor) -> bool:
    """Of two tensors of as many bytes. memcmp is many times quicker than torch.equal."""
    if not a.is_cpu:
        return torch.equal(a, b)
    first, second = ctypes.c_void_p(a.data_ptr()), ctypes.c_void_p(b.data_ptr())
    return system.c_library().memcmp(first, second, ctypes.c_size_t(a.nbytes)) == 0


@dataclasses.dataclass(frozen=True)
class _Conditions:
    """What a right kernel's results do not depend on."""

    filling: int = _FILLING  # of the outputs and the workspace
    poisoned: tuple[str, ...] = ()  # the inputs that have NaN all round them
    backwards: bool = False  # the order of its tasks
    at_page_end: bool = False


class _Outcome(NamedTuple):
    outputs: list[Tensor]  # their bytes
    has_tasks: bool  # whether it had work for several threads


class _Runner:
    def __init__(self, case: Case) -> None:
        self.case, self.operator, self.device = case, case.operator, case.inputs[0].device
        self.inputs = as_the_kernel_gets(case)
        self.outputs = fake.allocate(self.operator, self.inputs, case.attributes)
        self.workspace_bytes: int | None = None
        self.deterministic = self.device.type not in self.operator.nondeterministic

    def _context(self) -> abi.Context:
        if self.device.type == "cpu":
            return abi.Context(device_index=-1)
        stream = torch.cuda.current_stream(self.device).cuda_stream
        return abi.Context(abi.DEVICES.index("cuda"), self.device.index, self.deterministic, stream)

    def _call(self, function: str, **fields: Any) -> abi.Call:
        try:
            return self.operator.call(function, self.case.attributes, **fields)
        except RuntimeError as problem:
            raise KernelRefusedError(str(problem)) from None

    def run(self, conditions: _Conditions) -> _Outcome:
        operator, filling, tasks = self.operator, conditions.filling, []

        @_ParallelFor
        def in_turn(_pool: int, count: int, task: Any, data: int) -> int:
            tasks.append(count)
            for i in range(count)[:: -1 if conditions.backwards else 1]:
                task(data, i)
            return 0

        inputs = {
            port.name: _Input(
                x, _POISON if port.name in conditions.poisoned else _FILLING, conditions.at_page_end
            )
            for port, x in zip(operator.inputs, self.inputs, strict=True)
            if x is not None
        }
        given = [inputs[p.name].raw if p.name in inputs else raw(None) for p in operator.inputs]
        fences, outputs = [], []
        for port, like in zip(operator.outputs, self.outputs, strict=True):
            fences.append(_Fenced(port.name, like.nbytes, filling, self.device))
            outputs.append(raw(like))
            outputs[-1].data = fences[-1].address
        context = self._context()
        context.parallel_for = ctypes.cast(in_turn, ctypes.c_void_p)
        fields = {
            "inputs": (abi.Tensor * len(given))(*given),
            "outputs": (abi.Tensor * len(outputs))(*outputs),
            "context": context,
        }
        if self.workspace_bytes is None:
            self.workspace_bytes = self._call("workspace", **fields).workspace_bytes
        workspace = _Fenced("the workspace", self.workspace_bytes, filling, self.device)
        context.workspace = workspace.address
        self._call("run", **fields)

        for fence in (*fences, workspace):
            fence.inspect()
        for name, copy in inputs.items():
            if not _same(copy.memory, copy.before):
                raise MismatchError(f"the kernel writes to its input {name}")
        return _Outcome([fence.inside for fence in fences], bool(tasks))

    def blame(self, position: int, first: Tensor, second: Tensor) -> str:
        """Why an output's bytes differed between two runs, from changing one thing at a time."""
        name, width = self.operator.outputs[position].name, self.outputs[position].itemsize

        def changes(**change: Any) -> bool:
            return not _same(self.run(_Conditions(**change)).outputs[position], first)

        untouched = ((first == _FILLING) & (second == _OTHER_FILLING)).view(-1, width).all(1)
        if untouched.any():
            return f"the kernel leaves element {int(untouched.nonzero()[0])} of {name} unwritten"
        if changes():
            cause = "its threads' order" if self.device.type == "cuda" else "an earlier call"
            return f"{name} changes from run to run: it depends on {cause}, or on stray memory"
        if changes(filling=_OTHER_FILLING):
            return f"{name} depends on memory that the kernel never initialised"
        for port in self.operator.inputs:
            if changes(poisoned=(port.name,)):
                return f"the kernel reads outside {port.name}, or between its strides"
        return (
            f"{name} depends on the order in which threads run, as when two of them write one "
            "element. Add to it as a SumOut, or if the adds are atomic declare nondeterministic()"
        )


def run_once(case: Case) -> None:
    """Raises KernelRefusedError if the kernel does not take the case."""
    _Runner(case).run(_Conditions())


def check_memory(case: Case, witness: Witness) -> bool:
    """Raises MismatchError unless the kernel reads only its inputs, and writes all of its outputs
    and nothing else. Returns whether it had work for several threads."""
    runner = _Runner(case)
    on_cpu, names = runner.device.type == "cpu", tuple(port.name for port in case.operator.inputs)
    first = runner.run(_Conditions())
    second = runner.run(_Conditions(_OTHER_FILLING, names, backwards=runner.deterministic))
    # On the CPU one thread runs every task, so even a nondeterministic kernel repeats itself.
    if on_cpu or runner.deterministic:
        for position, (a, b) in enumerate(zip(first.outputs, second.outputs, strict=True)):
            if not _same(a, b):
                raise MismatchError(runner.blame(position, a, b))
    if on_cpu and case.size <= _SMALL and case.is_dense and case.values is ORDINARY:
        with witness.during("as it read past an input's end, or took one to be aligned"):
            runner.run(_Conditions(at_page_end=True))
    return first.has_tasks
