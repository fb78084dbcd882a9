"""The four-point homography in ordinary PyTorch, with no linear solve: ONNX has none."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

_OTHERS = ((1, 2), (2, 0), (0, 1))


def _sum(x: Tensor, *axes: int) -> Tensor:
    """ONNX Runtime 1.20 misreads a negative axis of an empty tensor."""
    return x.sum([x.dim() + axis for axis in axes], keepdim=True)


def _coordinates(points: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """The four x and the four y, each [..., 1, 1]."""
    x, y = ([points[..., i : i + 1, axis : axis + 1] for i in range(4)] for axis in range(2))
    return x, y


def _area_terms(points: Tensor, a: int, b: int, c: int) -> tuple[Tensor, Tensor]:
    x, y = _coordinates(points)
    return (x[b] - x[a]) * (y[c] - y[a]), (y[b] - y[a]) * (x[c] - x[a])


def _prepare(points: Tensor) -> tuple[Tensor, Tensor, list[Tensor], Tensor]:
    """The points about their mean, that mean, the three areas, and whether the quad is usable."""
    points = points.to(torch.float64 if points.device.type in ("cpu", "cuda") else torch.float32)
    triples = [(3, j, k) for j, k in _OTHERS]
    usable = _sum(points.abs(), -2, -1) < math.inf
    for triple in [(0, 1, 2), *triples]:
        left, right = _area_terms(points, *triple)
        usable = usable & ((left - right).abs() * 2.0**48 > left.abs() + right.abs())
    # A stand-in keeps a degenerate quad's NaN out of the gradient.
    points = torch.where(usable, points, points.new_tensor([[0, 0], [1, 0], [1, 1], [0, 1]]))
    areas = [left - right for left, right in (_area_terms(points, *triple) for triple in triples)]
    mean = _sum(points, -2) / 4
    return points - mean, mean, areas, usable


def perspective_transform(source: Tensor, destination: Tensor) -> Tensor:
    start, start_mean, start_areas, start_usable = _prepare(source)
    end, end_mean, end_areas, end_usable = _prepare(destination)
    (x, y), (u, v) = _coordinates(start), _coordinates(end)
    lines = [
        torch.cat([y[j] - y[k], x[k] - x[j], x[j] * y[k] - x[k] * y[j]], -1)
        * (end_areas[i] / start_areas[i])
        for i, (j, k) in enumerate(_OTHERS)
    ]
    w = lines[0] + lines[1] + lines[2]
    top, middle = (
        lines[0] * c[0] + lines[1] * c[1] + lines[2] * c[2] + w * end_mean[..., axis : axis + 1]
        for axis, c in enumerate((u, v))
    )
    terms = (lines[0].abs() + lines[1].abs() + lines[2].abs())[..., 2:]
    # Far from the origin, the centred points' own mean is not quite 0.
    at_mean = w[..., 2:] + _sum(w[..., :2] * _sum(start, -2), -1) / 4
    scale = torch.where(at_mean.abs() * 2.0**44 > terms, at_mean, _sum(w[..., :2].abs(), -1))
    h = torch.cat([top, middle, w], -2) / scale
    shift = h[..., 2:] - _sum(h[..., :2] * start_mean, -1)
    h = torch.cat([h[..., :2], shift], -1)
    return torch.where(start_usable & end_usable, h, 0.0).to(source.dtype)


def perspective_transform_examples() -> Iterator[dict[str, Any]]:
    square = torch.tensor([[0.0, 0], [8, 0], [8, 8], [0, 8]])
    for dtype in (torch.float32, torch.float64):
        for shape in ((), (0,), (5,), (2, 3)):
            source = (square + torch.rand(*shape, 4, 2) * 2).to(dtype)
            yield {"source": source, "destination": square.to(dtype)}
    yield {"source": square + torch.rand(4, 2), "destination": square.double()}
