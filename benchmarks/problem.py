"""A call of one of the example operators at a random shape, with its peers."""

import math
import os
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

import oneop
from oneop._hosts.torch.binding import binding_of

ROOT = Path(__file__).resolve().parents[1]
GALLERY = ROOT / "examples" / "gallery"
MORE = GALLERY.with_name("more_loops")

Function = Callable[..., Any]


class Problem(NamedTuple):
    inputs: list[Tensor]
    attributes: list[Any]
    peers: dict[str, Function]  # each takes the inputs
    frozen: tuple[int, ...] = ()  # the floating-point inputs that training leaves alone


class Sizes(random.Random):
    def __init__(self, seed: str, scale: float = 1) -> None:
        super().__init__(seed)
        self.scale = scale

    def work(self, low: float, high: float) -> int:
        """A number to which the whole call's time is in proportion."""
        return math.ceil(self.between(low, high) * self.scale)

    def between(self, low: float, high: float) -> int:
        """Uniform in the logarithm."""
        return max(round(math.exp(self.uniform(math.log(low), math.log(high)))), 1)


def folder_of(name: str) -> Path:
    return GALLERY if (GALLERY / f"{name}.cc").exists() else MORE


def library_of(folder: Path) -> oneop.Library:
    """BUILT_LIBRARIES may name a folder where the tests' build has left it."""
    built = os.environ.get("BUILT_LIBRARIES")
    return oneop.load(Path(built, f"lib{folder.name}.so") if built else folder)


def kernel_of(name: str) -> Function:
    return getattr(library_of(folder_of(name)), name)


def reference_in(library: str, name: str) -> Function:
    """The library has been loaded."""
    reference = binding_of(library, name).reference
    assert reference is not None
    return reference.function


def reference_of(name: str) -> Function:
    kernel_of(name)
    return reference_in(folder_of(name).name, name)


def compiled(function: Function) -> Function:
    return torch.compile(function, dynamic=False, fullgraph=True)
