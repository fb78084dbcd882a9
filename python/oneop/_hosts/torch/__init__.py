"""Gives a library's operators what PyTorch's C interface cannot: fake tensors, gradients, autocast.

Importing this package imports nothing from PyTorch that an unsupported release would lack.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from oneop._errors import LibraryError

if TYPE_CHECKING:
    from oneop._library import LibraryFile


def register(file: "LibraryFile") -> dict[str, Callable[..., Any]]:
    """Registers the library with PyTorch, and returns its typed functions."""
    problem = file.handle.oneop_register_torch()
    if problem is not None:
        raise LibraryError(problem.decode())

    from oneop._torch import dispatch, functions

    bindings = dispatch.register(file)
    return {it.name: functions.generate(bindings[it.name]) for it in file.forward_operators}
