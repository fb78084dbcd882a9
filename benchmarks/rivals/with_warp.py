"""The problems in NVIDIA Warp, on the CPU.

Its adjoint of a loop keeps no variable's earlier values, so each sum and each state is an array.
"""

import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from problems import BINS, EPS, SAMPLES, Array, Step

wp: Any = importlib.import_module("warp")  # mypy would take that name for benchmarks/warp.py

if TYPE_CHECKING:
    Vector = Any
    Matrix = Any
    Cube = Any
    Pooled = Any
else:
    Vector, Matrix, Cube, Pooled = (wp.array(dtype=float, ndim=rank) for rank in range(1, 5))


def _leaf(array: Array) -> Any:
    return wp.array(array, device="cpu", requires_grad=True)


def _zeros(*shape: int) -> Any:
    return wp.zeros(shape, device="cpu", requires_grad=True)


def _step(
    launches: Sequence[Any],
    y: Any,
    upstream: Array,
    leaves: Sequence[Any],
    sums: Sequence[Any] = (),
) -> Step:
    given = wp.array(upstream, device="cpu")

    def step() -> list[Array]:
        for each in sums:
            each.zero_()
        with wp.Tape() as tape:
            for kernel, shape, arguments in launches:
                wp.launch(kernel, shape, arguments, device="cpu")
        for each in (*leaves, *sums):
            each.grad.zero_()
        tape.backward(grads={y: given})
        return [leaf.grad.numpy() for leaf in leaves]

    return step


@wp.kernel
def _pool(image: Cube, boxes: Matrix, y: Pooled) -> None:
    k, c, row, column = wp.tid()
    total = float(0)
    for p in range(SAMPLES):
        for q in range(SAMPLES):
            u = (float(column * SAMPLES + q) + 0.5) / float(BINS * SAMPLES)
            v = (float(row * SAMPLES + p) + 0.5) / float(BINS * SAMPLES)
            left = wp.lerp(boxes[k, 0], boxes[k, 2], u) - 0.5
            top = wp.lerp(boxes[k, 1], boxes[k, 3], v) - 0.5
            i, j = int(top), int(left)
            upper = wp.lerp(image[c, i, j], image[c, i, j + 1], left - float(j))
            lower = wp.lerp(image[c, i + 1, j], image[c, i + 1, j + 1], left - float(j))
            total += wp.lerp(upper, lower, top - float(i))
    y[k, c, row, column] = total / float(SAMPLES * SAMPLES)


def roi_align(image: Array, boxes: Array, upstream: Array) -> Step:
    pixels, y = _leaf(image), _zeros(*upstream.shape)
    launch = _pool, upstream.shape, [pixels, wp.array(boxes, device="cpu"), y]
    return _step([launch], y, upstream, [pixels])


@wp.kernel
def _mean(x: Matrix, mean: Vector) -> None:
    row, i = wp.tid()
    wp.atomic_add(mean, row, x[row, i] / float(x.shape[1]))


@wp.kernel
def _spread(x: Matrix, mean: Vector, spread: Vector) -> None:
    row, i = wp.tid()
    centred = x[row, i] - mean[row]
    wp.atomic_add(spread, row, centred * centred / float(x.shape[1]))


@wp.kernel
def _normalise(
    x: Matrix, weight: Vector, bias: Vector, mean: Vector, spread: Vector, y: Matrix
) -> None:
    row, i = wp.tid()
    y[row, i] = (x[row, i] - mean[row]) / wp.sqrt(spread[row] + EPS) * weight[i] + bias[i]


def layer_norm(x: Array, weight: Array, bias: Array, upstream: Array) -> Step:
    leaves, y = list(map(_leaf, (x, weight, bias))), _zeros(*x.shape)
    sums = [_zeros(len(x)), _zeros(len(x))]
    launches = [
        (_mean, x.shape, [leaves[0], sums[0]]),
        (_spread, x.shape, [leaves[0], *sums]),
        (_normalise, x.shape, [*leaves, *sums, y]),
    ]
    return _step(launches, y, upstream, leaves, sums)


@wp.kernel
def _recur(x: Matrix, gate: Matrix, y: Matrix) -> None:
    c = wp.tid()
    y[0, c] = x[0, c] / (1.0 + wp.exp(gate[0, c]))
    for t in range(1, x.shape[0]):
        kept = 1.0 / (1.0 + wp.exp(-gate[t, c]))
        y[t, c] = kept * y[t - 1, c] + (1.0 - kept) * x[t, c]


def recurrence(x: Array, gate: Array, upstream: Array) -> Step:
    leaves, y = [_leaf(x), _leaf(gate)], _zeros(*x.shape)
    return _step([(_recur, x.shape[1], [*leaves, y])], y, upstream, leaves)
