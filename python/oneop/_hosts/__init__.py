"""The hosts. Each folder's __init__ describes one as HOST, and imports no runtime to do so."""

import importlib
from collections.abc import Callable
from typing import Any

from oneop._core.files import LibraryFile
from oneop._hosts.common.host import Host

NAMES = ("torch", "numpy", "jax", "onnxruntime", "openvino", "tensorrt", "ascend")


def every() -> list[Host]:
    return [importlib.import_module(f"{__name__}.{name}").HOST for name in NAMES]


def typed_functions(name: str) -> Callable[[LibraryFile], dict[str, Callable[..., Any]]]:
    """What makes a library's functions for one host. Only calling that imports the runtime."""
    found = {host.name: host.typed_functions for host in every() if host.typed_functions}
    if name not in found:
        raise ValueError(f"host: expected one of {', '.join(found)}, got {name!r}")
    return found[name]


def targets() -> dict[str, Host]:
    """Those that an ONNX file can be made for."""
    return {host.name: host for host in every() if host.reads_onnx}


def target(name: str) -> Host:
    if name not in targets():
        raise ValueError(f"target: expected one of {', '.join(targets())}, got {name!r}")
    return targets()[name]
