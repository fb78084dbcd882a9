"""oneop.onnx.session."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from oneop._library import load

if TYPE_CHECKING:
    import onnxruntime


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
    from oneop._hosts.onnxruntime.session import open_session

    for library in [libraries] if isinstance(libraries, str | os.PathLike) else libraries:
        load(library)
    return open_session(path, sess_options, providers, **options)
