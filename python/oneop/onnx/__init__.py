"""Exporting models to ONNX, adding nodes to them, and running and checking the files."""

import importlib
from typing import TYPE_CHECKING, Any

from oneop.onnx._session import session

if TYPE_CHECKING:
    from oneop.onnx._export import export
    from oneop.onnx._nodes import declare, node, precise_nodes
    from oneop.onnx._translation import translation_table
    from oneop.onnx._verify import verify

__all__ = ["declare", "export", "node", "precise_nodes", "session", "translation_table", "verify"]

# These need PyTorch or the onnx package, which a machine that only runs models may lack.
_MODULES = {"export": "_export", "translation_table": "_translation", "verify": "_verify"}
_MODULES |= dict.fromkeys(("declare", "node", "precise_nodes"), "_nodes")


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'oneop.onnx' has no attribute {name!r}")
    return getattr(importlib.import_module(f"oneop.onnx.{_MODULES[name]}"), name)
