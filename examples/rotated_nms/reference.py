"""Rotated NMS by another method: the overlap's corners, sorted by angle."""

import cmath
import itertools
from collections.abc import Iterator
from typing import Any

import torch

NOT_EXPORTABLE = {"rotated_nms"}  # it branches on the data
DOMAINS = {"rotated_nms": {"boxes": (0.1, 20)}}  # the reference needs boxes that have an area


def _cross(a: complex, b: complex) -> float:
    return (a.conjugate() * b).imag


def _edges(box: list[float]) -> list[tuple[complex, complex]]:
    x, y, width, height, angle = box
    signs = ((-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1))
    corners = [
        complex(x, y) + cmath.rect(0.5, angle) * complex(i * width, j * height) for i, j in signs
    ]
    return [(a, b - a) for a, b in itertools.pairwise(corners)]


def _iou(first: list[float], second: list[float]) -> float:
    a, b = _edges(first), _edges(second)
    points = [
        p + u * _cross(q - p, v) / _cross(u, v)
        for (p, u), (q, v) in itertools.product(a, b)
        if _cross(u, v)
    ]
    points = [
        p for p in points + [p for p, _ in a + b] if all(_cross(v, p - q) > -1e-9 for q, v in a + b)
    ]
    middle = sum(points) / max(len(points), 1)
    points.sort(key=lambda p: cmath.phase(p - middle))
    shared = sum(_cross(p, q) for p, q in itertools.pairwise(points + points[:1])) / 2
    return shared / (first[2] * first[3] + second[2] * second[3] - shared)


def rotated_nms(
    boxes: torch.Tensor, scores: torch.Tensor, iou_threshold: float
) -> tuple[torch.Tensor, torch.Tensor]:
    rows = boxes.tolist()
    keep: list[int] = []
    for i in scores.argsort(descending=True, stable=True).tolist():
        if all(_iou(rows[i], rows[k]) <= iou_threshold for k in keep):
            keep.append(i)
    padded = torch.tensor(keep + [-1] * (len(rows) - len(keep)), dtype=torch.int64)
    return padded, torch.tensor(len(keep))


def rotated_nms_examples() -> Iterator[dict[str, Any]]:
    for count, threshold in itertools.product((0, 1, 40), (0.1, 0.5)):
        boxes = torch.rand(count, 5) * torch.tensor([20, 20, 9, 9, 3.2]) + torch.tensor(
            [0, 0, 6, 6, 0]
        )
        yield {"boxes": boxes, "scores": torch.rand(count), "iou_threshold": threshold}
