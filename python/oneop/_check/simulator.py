"""The process that runs simulated CUDA kernels under ThreadSanitizer.

Its argument is a library built for simulation. It reads pickled calls from standard
input, and answers each with the outputs' bytes, or with an error's text. It imports no runtime,
since the sanitizer would report that runtime's own threads.
"""

import ctypes
import os
import pickle
import sys
from pathlib import Path
from typing import Any, NamedTuple

from oneop._core import abi
from oneop._core.files import LibraryFile

_POISON = b"\xff"  # NaN in every floating-point type


class Operand(NamedTuple):
    layout: bytes  # an abi.Tensor whose `data` is an offset into `memory`
    memory: bytes | int  # an input's bytes, or the number that an output needs


class Call(NamedTuple):
    name: str
    attributes: tuple[Any, ...]
    inputs: list[Operand]
    outputs: list[Operand]
    deterministic: bool


def _allocate(memory: bytes | int) -> ctypes.Array[ctypes.c_char]:
    return ctypes.create_string_buffer(memory if isinstance(memory, bytes) else _POISON * memory)


def _place(operands: list[Operand]) -> tuple[Any, list[ctypes.Array[ctypes.c_char]]]:
    buffers = [_allocate(tensor.memory) for tensor in operands]
    tensors = [abi.Tensor.from_buffer_copy(tensor.layout) for tensor in operands]
    for tensor, buffer in zip(tensors, buffers, strict=True):
        tensor.data = ctypes.addressof(buffer) + (tensor.data or 0)
    return (abi.Tensor * len(tensors))(*tensors), buffers


def _answer(file: LibraryFile, call: Call) -> list[bytes] | None:
    """None if the operator has no CUDA kernel."""
    operator = file.operators[call.name]
    if "cuda" not in operator.devices:
        return None
    (inputs, _alive), (outputs, results) = _place(call.inputs), _place(call.outputs)
    deterministic = call.deterministic and "cuda" not in operator.nondeterministic
    context = abi.Context(abi.DEVICES.index("cuda"), -1, deterministic)
    fields: dict[str, Any] = {"inputs": inputs, "outputs": outputs, "context": context}
    workspace = _allocate(operator.call("workspace", call.attributes, **fields).workspace_bytes)
    context.workspace = ctypes.addressof(workspace)
    operator.call("run", call.attributes, **fields)
    return [output.raw[:-1] for output in results]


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
