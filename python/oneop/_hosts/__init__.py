"""The hosts. Each folder's __init__ describes one as HOST, and imports no runtime to do so."""

import importlib

from oneop._hosts.common.host import Host

NAMES = ("torch", "onnxruntime", "tensorrt", "ascend")


def every() -> list[Host]:
    return [importlib.import_module(f"{__name__}.{name}").HOST for name in NAMES]


def targets() -> dict[str, Host]:
    """Those that an ONNX file can be made for."""
    return {host.name: host for host in every() if host.reads_onnx}


def target(name: str) -> Host:
    if name not in targets():
        raise ValueError(f"target: expected one of {', '.join(targets())}, got {name!r}")
    return targets()[name]
