"""PyTorch. This adds what its C interface cannot register: fake tensors, gradients and autocast.

Importing this package does not import PyTorch.
"""

import contextlib
import ctypes
from collections.abc import Callable
from typing import Any

from oneop._core import imports, registry
from oneop._core.files import LibraryFile
from oneop._errors import LibraryError
from oneop._hosts.common.host import Host

_imported = False
_functions: dict[str, dict[str, Callable[..., Any]]] = {}  # of each registered library


def typed_functions(file: LibraryFile) -> dict[str, Callable[..., Any]]:
    """A library's typed functions. This imports PyTorch, and registers the library with it."""
    import torch  # noqa: F401 (its hook comes back here, so it goes before the lock)

    with registry.lock:
        if file.name not in _functions:
            # An unsupported release is refused here, before anything that it lacks is imported.
            file.handle.oneop_register_torch.restype = ctypes.c_char_p
            if (problem := file.handle.oneop_register_torch()) is not None:
                raise LibraryError(problem.decode())
            from oneop._hosts.torch import registration

            _functions[file.name] = registration.register(file)
        return _functions[file.name]


HOST = Host("torch", "PyTorch", ("torch",), "oneop_register_torch", typed_functions=typed_functions)


def raise_any_failure(file: LibraryFile) -> None:
    """Raises what kept the library from registering, if PyTorch has been imported."""
    if _imported:
        typed_functions(file)


def _register_quietly(file: LibraryFile) -> None:
    """A failure must not break `import torch`. The first use of an operator raises it again."""
    with contextlib.suppress(LibraryError):
        raise_any_failure(file)


def _retire(file: LibraryFile) -> None:
    if _imported:
        from oneop._hosts.torch import registration

        registration.withdraw(file)
    _functions.pop(file.name, None)
    file.handle.oneop_unregister_torch()


def follow() -> None:
    """Registers libraries as soon as PyTorch is imported, in whatever order that is."""

    def register_all() -> None:
        global _imported
        _imported = True
        with contextlib.suppress(LibraryError):
            registry.built_in()
        for file in list(registry.current.values()):
            _register_quietly(file)

    registry.on_open.append(_register_quietly)
    registry.on_retire.append(_retire)
    imports.after_import("torch", register_all)
