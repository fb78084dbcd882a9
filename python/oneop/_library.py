"""Loading libraries, and the list of those that this process has loaded."""

import contextlib
import ctypes
import os
import sys
import threading
from pathlib import Path
from typing import Any

from oneop import _abi, _elf, _hook
from oneop._errors import LibraryError
from oneop._table import Operator, strings

PACKAGE = Path(__file__).resolve().parent


class LibraryFile:
    """A library's table. Opening one needs no runtime."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.handle = _elf.open_library(path)
        if not hasattr(self.handle, "oneop_library"):
            raise LibraryError(f"{path}: not a oneop library")
        self.handle.oneop_library.restype = ctypes.POINTER(_abi.Library)
        self.handle.oneop_register_torch.restype = ctypes.c_char_p
        table = self.handle.oneop_library()[0]
        if table.table_version > _abi.TABLE_VERSION:
            raise LibraryError(
                f"{path}: built by a later oneop (table version {table.table_version}): upgrade"
            )
        if table.error is not None:
            raise LibraryError(table.error.decode(errors="replace"))
        self.name: str = table.name.decode()
        self.version: int = table.version
        self.toolkit_version: str = table.toolkit_version.decode()
        self.instruction_set: str = table.instruction_set.decode()
        self.references = strings(table.references)
        found = (Operator.read(table, index) for index in range(table.operator_count))
        self.operators = {operator.name: operator for operator in found}

    @property
    def forward_operators(self) -> list[Operator]:
        return [it for it in self.operators.values() if it.backward_of is None]

    def backward_of(self, forward: Operator) -> Operator | None:
        return next((it for it in self.operators.values() if it.backward_of == forward.name), None)


class Library:
    """A loaded library. Its operators are its attributes, as typed PyTorch functions.

    `os.fspath(library)` is its file, for any runtime's own loading call.
    """

    # An operator's name cannot start with an underscore, so none can hide these.
    def __init__(self, file: LibraryFile) -> None:
        self._file = file
        self._in_torch = False

    def _register_with_torch(self) -> None:
        from oneop import _torch  # imports PyTorch, whose hook may come back here

        with _lock:
            if not self._in_torch:
                vars(self).update(_torch.register(self._file))
                self._in_torch = True

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in dir(self):
            known = ", ".join(dir(self))
            raise AttributeError(f"{self._file.name} has no operator {name!r}; it has {known}")
        import torch  # noqa: F401

        self._register_with_torch()
        return vars(self)[name]

    def __dir__(self) -> list[str]:
        return [operator.name for operator in self._file.forward_operators]

    def __fspath__(self) -> str:
        return str(self._file.path)

    def __reduce__(self) -> tuple[Any, ...]:
        return (_builtin_library, ()) if self._file.name == "oneop" else (load, (os.fspath(self),))

    def __repr__(self) -> str:
        return f"<oneop.Library {self._file.name}: {', '.join(dir(self))}>"


_lock = threading.RLock()
_loaded: dict[str, Library] = {}
_torch_is_ready = False


def library_path() -> str:
    """The file of the built-in library. The environment variable ONEOP_LIBRARY overrides it."""
    return os.environ.get("ONEOP_LIBRARY") or str(PACKAGE / "lib" / "liboneop.so")


def _open(path: Path) -> Library:
    path = path.resolve()
    with _lock:
        for library in _loaded.values():
            if library._file.path == path:
                return library
        file = LibraryFile(path)
        if file.name in _loaded:
            raise LibraryError(
                f"{path}: the name '{file.name}' is taken by {os.fspath(_loaded[file.name])}. "
                "Rename one, or start a new process to load a rebuilt library"
            )
        _loaded[file.name] = Library(file)
        return _loaded[file.name]


def load(path: str | os.PathLike[str]) -> Library:
    """Loads a built library, or builds a source folder if it has changed and loads that."""
    location = Path(path)
    if location.is_dir():
        from oneop._author import build

        location = build.cached(location)
    library = _open(location)
    if _torch_is_ready:
        library._register_with_torch()
    return library


def _builtin_library() -> Library:
    return _loaded.get("oneop") or load(library_path())


def open_file(path: str | os.PathLike[str] | None) -> LibraryFile:
    """The table of a library or source folder. None is the built-in library."""
    return (_builtin_library() if path is None else load(path))._file


def loaded_files() -> list[LibraryFile]:
    """Every library loaded through oneop, and the built-in one."""
    _builtin_library()
    return [library._file for library in list(_loaded.values())]


def publish(path: str | os.PathLike[str], module: str) -> None:
    """Makes a library's typed functions the contents of a module."""
    library = load(path)
    for name in dir(library):
        function = getattr(library, name)
        function.__module__ = module  # so that pickle finds it
        setattr(sys.modules[module], name, function)
    vars(sys.modules[module])["__all__"] = dir(library)


def follow_torch() -> None:
    """Registers libraries with PyTorch as soon as it is imported, in whatever order that is."""

    def register_all() -> None:
        global _torch_is_ready
        _torch_is_ready = True
        # A failure must not break `import torch`. The first use of an operator raises it again.
        with contextlib.suppress(LibraryError):
            if "oneop" not in _loaded:  # or the user's own build of the built-ins has the name
                _open(Path(library_path()))
        for library in list(_loaded.values()):
            with contextlib.suppress(LibraryError):
                library._register_with_torch()

    _hook.after_import("torch", register_all)
