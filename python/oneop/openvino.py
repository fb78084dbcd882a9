"""Lets OpenVINO read and run models that have oneop's operators."""

import os
from collections.abc import Iterable

from oneop._hosts.openvino import bridge
from oneop._library import load

__all__ = ["extension"]


def extension(libraries: Iterable[str | os.PathLike[str]] = ()) -> str:
    """A path for `core.add_extension`, with the built-in library, those loaded, and `libraries`.

    The first call for a release of OpenVINO compiles a bridge into the cache.
    """
    for library in [libraries] if isinstance(libraries, str | os.PathLike) else libraries:
        load(library)
    return bridge.extension()
