"""ONNX Runtime sessions with oneop libraries registered."""

import json
import os
import re
import weakref
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from oneop import _library
from oneop._errors import LibraryError

if TYPE_CHECKING:
    import onnxruntime

# The model's metadata holds, under this key, a JSON object from library names to versions. It holds
# no path: a model file never decides what code is loaded.
METADATA_KEY = "oneop.libraries"

# ONNX Runtime refuses a library that the same options have seen before.
_registered: "weakref.WeakKeyDictionary[Any, set[str]]" = weakref.WeakKeyDictionary()


def needed_libraries(metadata: Mapping[str, str]) -> dict[str, int]:
    try:
        needed = json.loads(metadata.get(METADATA_KEY, "{}"))
        return {str(name): int(version) for name, version in needed.items()}
    except (ValueError, TypeError, AttributeError, OverflowError):
        raise LibraryError(f"the model's metadata entry {METADATA_KEY} is damaged") from None


def session(
    path: str | os.PathLike[str] | bytes,
    sess_options: "onnxruntime.SessionOptions | None" = None,
    providers: Any = None,
    *,
    libraries: Iterable[str | os.PathLike[str]] = (),
    **options: Any,
) -> "onnxruntime.InferenceSession":
    """Opens a model with the built-in library, those already loaded, and `libraries`.

    The other arguments are onnxruntime.InferenceSession's.
    """
    import onnxruntime

    for library in [libraries] if isinstance(libraries, str | os.PathLike) else libraries:
        _library.load(library)
    files = {file.name: file for file in _library.loaded_files()}
    sess_options = sess_options or onnxruntime.SessionOptions()
    done = _registered.setdefault(sess_options, set())
    for name in files.keys() - done:
        sess_options.register_custom_ops_library(str(files[name].path))
        done.add(name)

    model = path if isinstance(path, bytes) else os.fspath(path)
    try:
        opened = onnxruntime.InferenceSession(model, sess_options, providers, **options)
    except Exception as problem:
        missing = re.search(r"(\w+):(\w+)\(-?\d+\) is not a registered function/op", str(problem))
        if missing is None:
            raise
        name, node = missing.groups()
        if name in files:
            advice = f"{files[name].path} lacks it: load a later build"
        else:
            advice = f"pass libraries=['/path/to/lib{name}.so'], or call oneop.load() on it first"
        raise LibraryError(
            f"the model needs {node} from the library '{name}': {advice}"
        ) from problem

    for name, version in needed_libraries(opened.get_modelmeta().custom_metadata_map).items():
        if name in files and files[name].version < version:
            raise LibraryError(
                f"the model needs version {version} of the library '{name}', "
                f"but {files[name].path} is version {files[name].version}"
            )
    return opened
