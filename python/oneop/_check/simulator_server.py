"""The process that runs kernels under ThreadSanitizer: the CPU's, and simulated CUDA ones.

Its argument is a library built for simulation. It reads pickled calls from standard
input, and answers each with the outputs' bytes, or with an error's text. It imports no runtime,
since the sanitizer would report that runtime's own threads.
"""

import ctypes
import enum
import os
import pickle
import sys
from pathlib import Path
from typing import Any, NamedTuple

from oneop._core import abi
from oneop._core.files import LibraryFile
from oneop._core.table import Operator

_POISON = b"\xff"  # NaN in every floating-point type


class Way(enum.Enum):
    CPU = enum.auto()
    CUDA = enum.auto()
    DETERMINISTIC_CUDA = enum.auto()


class Operand(NamedTuple):
    layout: bytes  # an abi.Tensor whose `data` is an offset into `memory`
    memory: bytes | int  # an input's bytes, or the number that an output needs


class Call(NamedTuple):
    name: str
    attributes: tuple[Any, ...]
    inputs: list[Operand]
    outputs: list[Operand]
    way: Way


def _allocate(memory: bytes | int) -> ctypes.Array[ctypes.c_char]:
    return ctypes.create_string_buffer(memory if isinstance(memory, bytes) else _POISON * memory)


def _place(operands: list[Operand]) -> tuple[Any, list[ctypes.Array[ctypes.c_char]]]:
    buffers = [_allocate(tensor.memory) for tensor in operands]
    tensors = [abi.Tensor.from_buffer_copy(tensor.layout) for tensor in operands]
    for tensor, buffer in zip(tensors, buffers, strict=True):
        tensor.data = ctypes.addressof(buffer) + (tensor.data or 0)
    return (abi.Tensor * len(tensors))(*tensors), buffers


class _Prepared:
    """A call that is ready to run, with the memory that it points to."""

    def __init__(self, operator: Operator, call: Call, context: abi.Context) -> None:
        inputs, self._inputs = _place(call.inputs)
        outputs, self.outputs = _place(call.outputs)
        fields = {"inputs": inputs, "outputs": outputs, "context": context}
        self.raw = operator.call("workspace", call.attributes, **fields)
        self._workspace = _allocate(self.raw.workspace_bytes)
        self.raw.context.workspace = ctypes.addressof(self._workspace)


def _answer(file: LibraryFile, call: Call) -> list[bytes] | None:
    """None if the operator has no kernel for the device."""
    operator, device = file.operators[call.name], "cpu" if call.way is Way.CPU else "cuda"
    if device not in operator.devices:
        return None
    deterministic = call.way is Way.DETERMINISTIC_CUDA and device not in operator.nondeterministic
    context = abi.Context(abi.DEVICES.index(device), -1, deterministic)
    if call.way is Way.CPU:
        pool = file.handle.oneop_simulator_parallel_for
        context.parallel_for = ctypes.cast(pool, ctypes.c_void_p)
        first, second = (_Prepared(operator, call, context) for _ in range(2))
        calls = ctypes.byref(first.raw), ctypes.byref(second.raw)
        status = file.handle.oneop_simulator_run_both(operator.table.run, *calls)
    else:
        first = _Prepared(operator, call, context)
        status = operator.table.run(first.raw)
    if status != 0:
        raise RuntimeError(first.raw.error.contents.message.decode(errors="replace"))
    return [output.raw[:-1] for output in first.outputs]


def serve() -> None:
    file = LibraryFile(Path(sys.argv[1]))
    channel = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # kernels may print
    calls = os.fdopen(0, "rb")
    while calls.peek(1):
        answer: list[bytes] | str | None
        try:
            answer = _answer(file, pickle.load(calls))
        except RuntimeError as problem:
            answer = str(problem)
        pickle.dump(answer, channel)
        channel.flush()
