"""The problems in Halide, with propagate_adjoints() and an autoscheduler's schedule."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import halide as hl
import numpy
from problems import BINS, EPS, SAMPLES, Array, Step

hl.load_plugin(str(next(Path(hl.__file__).parent.glob("lib*/libautoschedule_li2018.so"))))


def _input(array: Array) -> Any:
    """Halide lists axes from the innermost."""
    buffer, function = hl.BoundaryConditions.repeat_edge(hl.Buffer(array)), hl.Func()
    axes = [hl.Var() for _ in array.shape]
    function[axes] = buffer[axes]
    return function


def _step(y: Any, upstream: Array, leaves: Sequence[tuple[Any, Array]]) -> Step:
    region = [hl.Range(0, extent) for extent in reversed(upstream.shape)]
    given = hl.BoundaryConditions.constant_exterior(hl.Buffer(upstream), 0.0)
    adjoints = hl.propagate_adjoints(y, given, region)
    results = [numpy.empty_like(like) for like in (upstream, *(array for _, array in leaves))]
    outputs = []
    for source, result in zip([y, *(adjoints[leaf] for leaf, _ in leaves)], results, strict=True):
        axes, output = [hl.Var() for _ in result.shape], hl.Func()
        output[axes] = source[axes]
        output.set_estimates([hl.Range(0, extent) for extent in reversed(result.shape)])
        outputs.append(output)
    pipeline, target = hl.Pipeline(outputs), hl.get_jit_target_from_environment()
    pipeline.apply_autoscheduler(target, hl.AutoschedulerParams("Li2018", {"parallelism": "1"}))
    buffers = list(map(hl.Buffer, results))

    def step() -> list[Array]:
        pipeline.realize(buffers)
        return results[1:]

    return step


def roi_align(image: Array, boxes: Array, upstream: Array) -> Step:
    pixels, corners = _input(image), hl.BoundaryConditions.repeat_edge(hl.Buffer(boxes))
    column, row, c, k = (hl.Var() for _ in range(4))
    sample = hl.RDom([(0, SAMPLES)] * 2)

    def place(side: int, step: Any, extent: int) -> tuple[Any, Any]:
        start, end = corners[side, k], corners[side + 2, k]
        at = start - 0.5 + (step + 0.5) * (end - start) / (BINS * SAMPLES)
        low = hl.clamp(hl.i32(hl.floor(at)), 0, extent - 2)
        return low, at - low

    j, right = place(0, column * SAMPLES + sample.x, image.shape[2])
    i, down = place(1, row * SAMPLES + sample.y, image.shape[1])
    upper, lower = (hl.lerp(pixels[j, n, c], pixels[j + 1, n, c], right) for n in (i, i + 1))
    y = hl.Func()
    y[column, row, c, k] = 0.0
    y[column, row, c, k] += hl.lerp(upper, lower, down) / SAMPLES**2
    return _step(y, upstream, [(pixels, image)])


def layer_norm(x: Array, weight: Array, bias: Array, upstream: Array) -> Step:
    values, scale, shift = (_input(array) for array in (x, weight, bias))
    i, row, each = hl.Var(), hl.Var(), hl.RDom([(0, x.shape[1])])
    mean, spread, y = hl.Func(), hl.Func(), hl.Func()
    mean[row] = 0.0
    mean[row] += values[each.x, row] / x.shape[1]
    centred = values[each.x, row] - mean[row]
    spread[row] = 0.0
    spread[row] += centred * centred / x.shape[1]
    y[i, row] = (values[i, row] - mean[row]) / hl.sqrt(spread[row] + hl.f32(EPS)) * scale[
        i
    ] + shift[i]
    return _step(y, upstream, [(values, x), (scale, weight), (shift, bias)])


def recurrence(x: Array, gate: Array, upstream: Array) -> Step:
    values, gates = (_input(array) for array in (x, gate))
    c, t, step = hl.Var(), hl.Var(), hl.RDom([(0, x.shape[0])])
    kept, h, y = hl.Func(), hl.Func(), hl.Func()
    kept[c, t] = 1 / (1 + hl.exp(-gates[c, t]))
    h[c, t] = 0.0
    share = kept[c, step.x]
    h[c, step.x] = share * h[c, step.x - 1] + (1 - share) * values[c, step.x]
    y[c, t] = h[c, t]
    return _step(y, upstream, [(values, x), (gates, gate)])
