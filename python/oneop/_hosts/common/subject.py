"""What `oneop check` lends to a host's checks."""

import importlib.util
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from oneop._core.table import Operator


class SkippedError(Exception):
    """The check cannot be made here. The text says what is missing."""


def require(*modules: str) -> None:
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise SkippedError(f"{module} is not installed")


class Subject(Protocol):
    """One operator under test. A case has `inputs`, each a tensor or None, and `attributes`."""

    operator: Operator
    version: int  # of its library

    def dense_cases(self) -> Iterator[Any]:
        """The cases whose inputs are all row-major."""

    def compare_with_kernel(self, outputs: Sequence[Any], case: Any) -> float:
        """Returns the largest difference from the kernel in PyTorch, or raises."""

    def through_onnx(self, run: Callable[[Path, Sequence[Any]], Any], portable: bool) -> float:
        """Exports a few cases, and compares what run(file, inputs) gives."""
