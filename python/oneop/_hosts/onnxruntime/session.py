"""ONNX Runtime sessions with the loaded libraries registered."""

import os
import re
import weakref
from pathlib import Path
from typing import Any

import onnxruntime

from oneop._core import registry
from oneop._core.files import LibraryFile
from oneop._errors import ArgumentError, LibraryError
from oneop._hosts.common import nodes
from oneop._hosts.onnxruntime import outline

# The build of each library that each SessionOptions has been given here.
_registered: "weakref.WeakKeyDictionary[Any, dict[str, str]]" = weakref.WeakKeyDictionary()


def _register(options: onnxruntime.SessionOptions, file: LibraryFile) -> None:
    digests = _registered.setdefault(options, {})
    if digests.get(file.name, file.digest) != file.digest:
        raise LibraryError(
            f"'{file.name}' was reloaded since these options were used: make new ones"
        )
    if file.name not in digests:
        options.register_custom_ops_library(file.loader_name)
        digests[file.name] = file.digest


def _check_attribute_names(model: str | bytes) -> None:
    """ONNX Runtime lets a kernel ask for an attribute by name, but not list those that it has."""
    operators = nodes.known_operators()
    content = model if isinstance(model, bytes) else Path(model).read_bytes()
    for domain, kind, given in outline.nodes(content):
        operator = operators.get((domain, kind))
        if operator is not None and (unknown := nodes.unknown_attributes(operator, given)):
            names = ", ".join(attribute.name for attribute in operator.attributes)
            raise ArgumentError(
                f"{kind} node: {operator.qualified_name}: there is no attribute {unknown[0]!r}. "
                f"It takes {names or 'none'}"
            )


def _open(model: str | bytes, options: Any, providers: Any, others: dict[str, Any]) -> Any:
    try:
        return onnxruntime.InferenceSession(model, options, providers, **others)
    except Exception as problem:
        missing = re.search(r"(\w+):(\w+)\(-?\d+\) is not a registered function/op", str(problem))
        if missing is None:
            raise
        name, kind = missing.groups()
        file = registry.current.get(name)
        if file is None:
            advice = f"pass libraries=['/path/to/lib{name}.so'], or call oneop.load() on it first"
        elif (name, kind) in nodes.known_operators():
            advice = f"{file.path} has no kernel for it: build it with nvcc"
        else:
            advice = f"{file.path} lacks it: load a later build"
        raise LibraryError(
            f"the model needs {kind} from the library '{name}': {advice}"
        ) from problem


def open_session(
    path: str | os.PathLike[str] | bytes,
    options: onnxruntime.SessionOptions | None = None,
    providers: Any = None,
    **others: Any,
) -> onnxruntime.InferenceSession:
    options = options or onnxruntime.SessionOptions()
    for file in registry.files():
        _register(options, file)
    model = path if isinstance(path, bytes) else os.fspath(path)
    opened = _open(model, options, providers, others)
    _check_attribute_names(model)
    for name, version in nodes.needed_libraries(opened.get_modelmeta().custom_metadata_map).items():
        if (known := registry.current.get(name)) is not None and known.version < version:
            raise LibraryError(
                f"the model needs version {version} of the library '{name}', "
                f"but {known.path} is version {known.version}"
            )
    return opened
