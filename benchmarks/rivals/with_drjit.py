"""The problems in Dr.Jit, on its LLVM back end. A frozen function spares it the tracing."""

from collections.abc import Callable, Sequence
from typing import Any

import drjit as dr
from drjit.llvm.ad import Float, UInt
from problems import BINS, EPS, SAMPLES, Array, Step

dr.set_thread_count(1)


def _step(forward: Callable[..., Any], arrays: Sequence[Array], trained: int) -> Step:
    @dr.freeze
    def both(*given: Any) -> list[Any]:
        *inputs, upstream = map(Float, given)
        dr.enable_grad(inputs[:trained])
        y = forward(*inputs)
        dr.eval(y)
        dr.set_grad(y, upstream)
        dr.enqueue(dr.ADMode.Backward, y)
        dr.traverse(dr.ADMode.Backward)
        return dr.grad(inputs[:trained])

    flat = [Float(array.ravel()) for array in arrays]
    return lambda: [gradient.numpy() for gradient in both(*flat)]


def roi_align(image: Array, boxes: Array, upstream: Array) -> Step:
    channels, height, width = image.shape

    def forward(pixels: Any, corners: Any) -> Any:
        n = dr.arange(UInt, upstream.size)
        column, row, plane = n % BINS, n // BINS % BINS, n // BINS**2

        def place(side: int, step: Any) -> tuple[Any, Any]:
            start, end = (
                dr.gather(Float, corners, plane // channels * 4 + side + k) for k in (0, 2)
            )
            at = start - 0.5 + (Float(step) + 0.5) * (end - start) / (BINS * SAMPLES)
            return UInt(at), at - dr.floor(at)

        total = 0
        for sample in range(SAMPLES**2):
            j, right = place(0, column * SAMPLES + sample % SAMPLES)
            i, down = place(1, row * SAMPLES + sample // SAMPLES)
            first = (plane % channels * height + i) * width + j
            taps = [dr.gather(Float, pixels, first + k) for k in (0, 1, width, width + 1)]
            total += dr.lerp(dr.lerp(*taps[:2], right), dr.lerp(*taps[2:], right), down)
        return total / SAMPLES**2

    return _step(forward, [image, boxes, upstream], 1)


def layer_norm(x: Array, weight: Array, bias: Array, upstream: Array) -> Step:
    rows, size = x.shape

    def forward(values: Any, scale: Any, shift: Any) -> Any:
        centred = values - dr.repeat(dr.block_sum(values, size) / size, size)
        factor = dr.rsqrt(dr.block_sum(centred * centred, size) / size + EPS)
        return centred * dr.repeat(factor, size) * dr.tile(scale, rows) + dr.tile(shift, rows)

    return _step(forward, [x, weight, bias, upstream], 3)


def recurrence(x: Array, gate: Array, upstream: Array) -> Step:
    """Its loops have no reverse mode for a recurrence, so this doubles the reach in each round."""
    steps, width = x.shape

    def forward(values: Any, gates: Any) -> Any:
        n, kept = dr.arange(UInt, x.size), 1 / (1 + dr.exp(-gates))
        h = (1 - kept) * values
        for reach in (width << bit for bit in range((steps - 1).bit_length())):
            dr.eval(h, kept)
            earlier = [dr.gather(Float, each, n - reach, n >= reach) for each in (h, kept)]
            h, kept = h + kept * earlier[0], kept * earlier[1]
        return h

    return _step(forward, [x, gate, upstream], 2)
