"""A call of one of the example operators at a random shape, with its peers."""

import math
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

import oneop
from oneop._hosts.torch.binding import binding_of

GALLERY = Path(__file__).parents[1] / "examples" / "gallery"
MORE = GALLERY.with_name("more_loops")

Function = Callable[..., Any]


class Problem(NamedTuple):
    inputs: list[Tensor]
    attributes: list[Any]
    peers: dict[str, Function]  # each takes the inputs
    frozen: tuple[int, ...] = ()  # the floating-point inputs that training leaves alone


class Sizes(random.Random):
    def between(self, low: float, high: float) -> int:
        """Uniform in the logarithm."""
        return max(round(math.exp(self.uniform(math.log(low), math.log(high)))), 1)


def folder_of(name: str) -> Path:
    return GALLERY if (GALLERY / f"{name}.cc").exists() else MORE


def kernel_of(name: str) -> Function:
    return getattr(oneop.load(folder_of(name)), name)


def reference_of(name: str) -> Function:
    kernel_of(name)
    reference = binding_of(folder_of(name).name, name).reference
    assert reference is not None
    return reference.function


def compiled(function: Function) -> Function:
    return torch.compile(function, dynamic=False, fullgraph=True)
