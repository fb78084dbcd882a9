"""The three problems, as NumPy arrays. The last array of each is its output's gradient."""

from collections.abc import Callable, Sequence

import numpy
from numpy.typing import NDArray

Array = NDArray[numpy.float32]
# A forward and a backward pass. It gives the gradients of the inputs, but not of the boxes.
Step = Callable[[], Sequence[Array]]

BINS, SAMPLES, EPS = 7, 2, 1e-5

_random = numpy.random.default_rng(0)


def _noise(*shapes: tuple[int, ...]) -> list[Array]:
    return [_random.standard_normal(shape, numpy.float32) for shape in shapes]


def roi_align() -> list[Array]:
    """One image, and boxes whose samples all lie inside it."""
    image, upstream = _noise((64, 100, 100), (100, 64, BINS, BINS))
    corners = numpy.sort(_random.uniform(1, 98, (100, 2, 2)), 1)
    return [image, corners.reshape(100, 4).astype(numpy.float32), upstream]


def layer_norm() -> list[Array]:
    return _noise((512, 1024), (1024,), (1024,), (512, 1024))


def recurrence() -> list[Array]:
    """It starts from zero."""
    return _noise(*[(1024, 256)] * 3)
