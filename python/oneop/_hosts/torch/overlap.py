"""Has the library test a call's mutated inputs for overlap, where its kernel sees only copies."""

import ctypes
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from oneop._core import abi
from oneop._core.files import LibraryFile
from oneop._core.table import Operator
from oneop._errors import ArgumentError
from oneop._hosts.torch import fake, private

_APART = 1 << 48  # bytes between the made-up addresses of tensors that have no memory


def _describe(tensor: Tensor, bases: list[int]) -> abi.Tensor | None:
    """A symbol counts as its present value. None if one depends on data."""
    layout = (tensor.storage_offset(), *tensor.shape, *tensor.stride())
    offset, *numbers = [private.hint(n) if isinstance(n, torch.SymInt) else n for n in layout]
    if offset is None or None in numbers:
        return None
    if private.is_plain(tensor):
        address = tensor.data_ptr()
    else:
        address = (1 + bases.index(id(private.base_of(tensor)))) * _APART + offset * tensor.itemsize
    rank = tensor.dim()
    dtype = abi.DTYPE_NUMBERS[fake.dtype_name(tensor.dtype)]
    return abi.Tensor(address, dtype, rank, tuple(numbers[:rank]), tuple(numbers[rank:]))


def check(file: LibraryFile, operator: Operator, inputs: Sequence[Any]) -> None:
    """The shape rule has accepted these inputs."""
    test = getattr(file.handle, "oneop_torch_check_overlap", None)  # oneop 0.2 built none
    if test is None:
        return
    bases = [id(private.base_of(inputs[i])) for i in operator.mutated]
    described = (abi.Tensor * len(inputs))()
    for i in operator.mutated:
        with private.untraced():
            found = _describe(inputs[i], bases)
        if found is None:
            return
        described[i] = found
    test.restype = ctypes.c_char_p
    if (problem := test(ctypes.byref(operator.raw), described)) is not None:
        raise ArgumentError(problem.decode())
