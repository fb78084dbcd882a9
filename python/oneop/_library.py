"""oneop.load, and the object that it gives. Pickles name this module and its functions."""

import contextlib
import importlib.machinery
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from oneop import _hosts
from oneop._core import imports, registry
from oneop._core.files import LibraryFile
from oneop._errors import LibraryError
from oneop._hosts import torch as torch_host

_FUNCTIONS = "oneop._functions_of_"


class Library:
    """A loaded library. Its operators are its attributes, as one host's typed functions.

    `os.fspath(library)` is its file, for any runtime's own loading call. After a reload, both are
    the new build's.
    """

    # An operator's name cannot start with an underscore, so none can hide these.
    def __init__(self, name: str, host: str = "torch") -> None:
        self._name, self._host = name, host

    @property
    def _file(self) -> LibraryFile:
        return registry.current[self._name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in dir(self):
            known = ", ".join(dir(self))
            raise AttributeError(f"{self._name} has no operator {name!r}; it has {known}")
        vars(self).update(_functions(self._file, self._host))
        return vars(self)[name]

    def __dir__(self) -> list[str]:
        return [operator.name for operator in self._file.forward_operators]

    def __fspath__(self) -> str:
        return self._file.loader_name

    def __reduce__(self) -> tuple[Any, ...]:
        if self._name == registry.BUILT_IN:
            return _builtin_library, (self._host,)
        return _restore, (self._name, str(registry.origins[self._name][0]), self._host)

    def __repr__(self) -> str:
        return f"<oneop.Library {self._name}: {', '.join(dir(self))}>"


_libraries: dict[tuple[str, str], Library] = {}


def _library_of(file: LibraryFile, host: str) -> Library:
    return _libraries.setdefault((file.name, host), Library(file.name, host))


def _functions(file: LibraryFile, host: str) -> dict[str, Any]:
    """Pickle stores a function as its module's name and its own, so that name tells the origin."""
    functions = _hosts.typed_functions(host)(file)
    origin = os.fsencode(registry.origins[file.name][0]).hex()
    for name, function in functions.items():
        vars(function)["operator_name"] = f"{file.name}::{name}"
        if function.__module__.startswith("oneop_function_"):  # no package has claimed it
            function.__module__ = f"{_FUNCTIONS}{file.name}_{origin}" + f"X{host}" * (
                host != "torch"
            )
    return functions


class _FunctionModules:
    """Importing the module that a pickled function names loads its library."""

    def find_spec(self, fullname: str, path: Any, target: Any = None) -> Any:
        ours = fullname.startswith(_FUNCTIONS)
        return importlib.machinery.ModuleSpec(fullname, cast(Any, self)) if ours else None

    def create_module(self, spec: Any) -> None:
        """None asks for an ordinary one."""

    def exec_module(self, module: ModuleType) -> None:
        name, _, origin = module.__name__.removeprefix(_FUNCTIONS).rpartition("_")
        origin, _, host = origin.partition("X")
        library = _restore(name, os.fsdecode(bytes.fromhex(origin)), host or "torch")
        vars(module)["__getattr__"] = library.__getattr__


def _forget_functions(file: LibraryFile) -> None:
    for library in [library for library in _libraries.values() if library._name == file.name]:
        for name in dir(library):
            vars(library).pop(name, None)


def load(path: str | os.PathLike[str], host: str = "torch") -> Library:
    """Loads a built library, or builds a source folder if it has changed and loads that.

    Loading the same path again after a change replaces the library, in `torch.ops` too.

    Args:
        host: whose functions the library offers: "torch", "numpy" or "jax".
    """
    _hosts.typed_functions(host)
    if isinstance(path, Library):
        return _library_of(path._file, host)
    origin = location = Path(path)
    if origin.is_dir():
        from oneop._build import build

        location = build.for_loading(origin)
    file = registry.open_file(location, origin)
    library = _library_of(file, host)
    if host != "torch":
        return library
    torch_host.raise_any_failure(file)

    def make_functions() -> None:
        """torch.compile cannot trace the first use of one, which would make them."""
        with contextlib.suppress(LibraryError):  # that use raises it again
            vars(library).update(_functions(library._file, host))

    imports.after_import("torch._dynamo", make_functions)
    return library


def _builtin_library(host: str = "torch") -> Library:
    return _library_of(registry.built_in(), host)


def _restore(name: str, origin: str, host: str = "torch") -> Library:
    """A library that is loaded already serves, so that a pickle survives its file being moved."""
    if name == registry.BUILT_IN:
        return _builtin_library(host)
    if name in registry.current:
        return _library_of(registry.current[name], host)
    return load(origin, host)


def publish(path: str | os.PathLike[str], module: str) -> None:
    """Makes a library's typed functions the contents of a module."""
    library = path if isinstance(path, Library) else load(path)
    for name in dir(library):
        function = getattr(library, name)
        function.__module__ = module  # so that pickle finds it
        setattr(sys.modules[module], name, function)
    vars(sys.modules[module])["__all__"] = dir(library)


def install() -> None:
    """What importing oneop does."""
    sys.meta_path.append(_FunctionModules())
    torch_host.follow()
    registry.on_retire.append(_forget_functions)
