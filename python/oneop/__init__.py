"""Write an operator once in C++, and load one library file in every runtime."""

import importlib
from typing import TYPE_CHECKING, Any

from oneop import _library
from oneop._core.registry import library_path
from oneop._errors import ArgumentError, BuildError, LibraryError, OneopError
from oneop._library import Library, load

if TYPE_CHECKING:
    from oneop import jax as jax
    from oneop import nn, onnx, ops, testing, transformers
    from oneop import numpy as numpy
    from oneop import openvino as openvino

__all__ = [
    "ArgumentError",
    "BuildError",
    "Library",
    "LibraryError",
    "OneopError",
    "library_path",
    "load",
    "nn",
    "onnx",
    "ops",
    "testing",
    "transformers",
]

_IMPORTING_A_RUNTIME = ("jax", "nn", "numpy", "onnx", "openvino", "ops", "testing", "transformers")


def __getattr__(name: str) -> Any:
    if name in _IMPORTING_A_RUNTIME:
        return importlib.import_module(f"oneop.{name}")
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("oneop")
    raise AttributeError(f"module 'oneop' has no attribute {name!r}")


_library.install()
