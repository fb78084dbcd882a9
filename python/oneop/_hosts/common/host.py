"""What a host offers to the rest of oneop."""

import dataclasses
import importlib
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from oneop._core.files import LibraryFile


@dataclasses.dataclass(frozen=True)
class Host:
    """A field that is set promises the module of the host's folder that its comment names."""

    name: str  # of its folder
    title: str
    distributions: tuple[str, ...] = ()  # any of which installs the runtime
    entry_point: str | None = None  # the symbol by which a library serves it
    needs_sdk: bool = False  # `oneop build --NAME DIR` adds it, from the vendor's headers
    # Makes what `oneop.load(path, host=NAME)` offers.
    typed_functions: Callable[[LibraryFile], dict[str, Callable[..., Any]]] | None = None
    # graph.py: prepare(model) edits an exported ONNX model, findings(model) yields what the vendor
    # would refuse or misread, and command(model) hands it to the vendor.
    reads_onnx: bool = False
    # checks.py: for each of these keys, a function of a Subject that gives its largest error. The
    # values are the titles of their columns in `oneop check`.
    checks: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # project.py: generate(project, file, out), which `oneop NAME` runs. This is its summary.
    project: str | None = None

    def part(self, module: str) -> ModuleType:
        return importlib.import_module(f"oneop._hosts.{self.name}.{module}")
