"""Calls that go straight to the library, since nothing in PyTorch needs to see them."""

import ctypes
from collections.abc import Callable
from typing import Any

from oneop._core.files import LibraryFile
from oneop._core.table import Operator
from oneop._hosts.common import functions
from oneop._hosts.torch import private


def _decline(*args: Any) -> Any:
    return NotImplemented


def make(file: LibraryFile, operator: Operator) -> Callable[..., Any]:
    """A function of the inputs and then the attributes. It gives NotImplemented for those that it
    cannot take.

    It records no gradient. Call it only where private.is_watched() is false.
    """
    # The dispatcher counts changes to a tensor, and gives the warnings about determinism.
    if operator.mutated or operator.nondeterministic:
        return _decline
    maker = file.handle.oneop_torch_function
    native = functions.native(maker, operator, ctypes.py_object(private.is_plain)) or _decline
    if operator.arguments == (*operator.inputs, *operator.attributes):
        return native
    return lambda *declared: native(*operator.arrange(declared, ()))
