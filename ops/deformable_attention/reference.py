"""Multi-scale deformable attention in ordinary PyTorch, with the levels' sizes as data."""

import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor


def deformable_attention(
    value: Tensor, spatial_shapes: Tensor, sampling_locations: Tensor, attention_weights: Tensor
) -> Tensor:
    _, pixels, _, channels = value.shape
    queries, _, levels, points = attention_weights.shape[1:]
    precise = torch.promote_types(value.dtype, torch.float32)
    height, width = spatial_shapes.long()[:, :1], spatial_shapes.long()[:, 1:]
    start = (height * width).cumsum(0) - height * width
    locations = sampling_locations.to(precise).transpose(1, 2)  # heads before queries
    weights = attention_weights.to(precise).transpose(1, 2)
    x, y = locations[..., 0] * width - 0.5, locations[..., 1] * height - 0.5
    touches = (x >= -1) & (y >= -1) & (x < width) & (y < height)
    # Outside its level a point samples 0, and at a NaN location it samples NaN.
    lost = x.isnan() | y.isnan()
    spread = torch.where(lost, torch.nan, 0.0)
    missed = torch.where(touches, 0, weights) * torch.where(lost, x + y, 0) * spread
    x, y = torch.where(touches, x, -2), torch.where(touches, y, -2)
    left, top = x.floor(), y.floor()

    # A tap outside its level reads one more pixel, which is zero.
    padded = torch.nn.functional.pad(value.to(precise).transpose(1, 2), (0, 0, 0, 1))
    total = missed.flatten(3).sum(3, keepdim=True)
    for down, right in itertools.product((0, 1), repeat=2):
        row, column = top.long() + down, left.long() + right
        inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        pixel = torch.where(inside, start + row * width + column, pixels).flatten(2)
        taps = padded.gather(2, pixel.unsqueeze(3).expand(-1, -1, -1, channels))
        share = (y - top if down else 1 - (y - top)) * (x - left if right else 1 - (x - left))
        terms = taps * torch.where(inside, weights * share, 0).flatten(2).unsqueeze(3)
        total = total + terms.unflatten(2, (queries, levels * points)).sum(3)
    return total.transpose(1, 2).flatten(2).to(value.dtype)


def _levels_that_fit(sizes: Tensor, arguments: dict[str, Any]) -> Tensor:
    """Small levels, and a last one of one row, which has the pixels that are left."""
    pixels, sizes = arguments["value"].shape[1], sizes.long() % 4
    sizes[sizes.prod(1).cumsum(0) > pixels] = 0
    sizes[-1] = torch.tensor([1, pixels - sizes[:-1].prod(1).sum()])
    return sizes


DOMAINS = {"deformable_attention": {"spatial_shapes": _levels_that_fit}}


def _arguments(
    batch: int, queries: int, heads: int, channels: int, sizes: list[tuple[int, int]]
) -> dict[str, Any]:
    points = (batch, queries, heads, len(sizes), 4)
    return {
        "value": torch.randn(batch, sum(h * w for h, w in sizes), heads, channels),
        "spatial_shapes": torch.tensor(sizes).reshape(-1, 2).long(),
        "sampling_locations": torch.rand(*points, 2) * 1.4 - 0.2,
        "attention_weights": torch.rand(points),
    }


def deformable_attention_examples() -> Iterator[dict[str, Any]]:
    for dtype in (torch.float32, torch.float64, torch.float16, torch.bfloat16):
        for case in (
            (0, 2, 2, 4, [(2, 2)]),
            (1, 2, 1, 3, []),
            (1, 1, 1, 1, [(1, 1)]),
            (2, 3, 2, 5, [(3, 4), (0, 2), (2, 1)]),
            (1, 2, 2, 67, [(2, 3)]),
            (2, 70, 4, 32, [(9, 7), (5, 4)]),
        ):
            arguments = _arguments(*case)
            cast = arguments.keys() - {"spatial_shapes"} if case[1] % 2 else {"value"}
            yield {name: x.to(dtype) if name in cast else x for name, x in arguments.items()}


def deformable_attention_benchmark() -> dict[str, Any]:
    return _arguments(1, 300, 8, 32, [(80, 80), (40, 40), (20, 20), (10, 10)])
