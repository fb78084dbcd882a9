"""The gallery's operators in ordinary PyTorch."""

import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Arguments = dict[str, Any]

# The kernel never multiplies the zeros between pixels, so a NaN tap reaches fewer outputs there.
DOMAINS = {"upfirdn": {"filter": "finite"}}


def causal_conv(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    steps, taps = x.shape[2], weight.shape[1]
    padded = functional.pad(x, (taps, 0))
    total = torch.zeros_like(x)
    for k in range(taps):
        total = total + weight[:, k, None] * padded[:, :, k + 1 : k + 1 + steps]
    return functional.silu(total + bias[:, None])


def gated_recurrence(x: Tensor, gate: Tensor, state: Tensor) -> Tensor:
    kept = gate.sigmoid()
    added = (1 - kept) * x
    states = [state]
    for a, b in zip(kept.unbind(1), added.unbind(1), strict=True):
        states.append(a * states[-1] + b)
    return torch.stack(states, 1)[:, 1:]


def nearest_point(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    distance, index = (a[:, :, None] - b[:, None]).square().sum(3).min(2)
    return distance, index


def cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    counts = (target >= 0) & (target < logits.shape[1])
    chosen = torch.where(counts, target, logits.shape[1])[:, None]
    losses = functional.pad(-logits.log_softmax(1), (0, 1))
    return losses.gather(1, chosen)[:, 0]


def upfirdn(x: Tensor, filter: Tensor, up: int, down: int, before: int, after: int) -> Tensor:
    batch, channels, height, width = x.shape
    spread = functional.pad(x[:, :, :, None, :, None], (0, up - 1, 0, 0, 0, up - 1))
    spread = spread.reshape(batch, channels, height * up, width * up)
    grown, cut = (max(before, 0), max(after, 0)), (max(-before, 0), max(-after, 0))
    padded = functional.pad(spread, grown * 2)
    padded = padded[:, :, cut[0] : padded.shape[2] - cut[1], cut[0] : padded.shape[3] - cut[1]]
    rows, columns = (padded.shape[2 + axis] - filter.shape[axis] + 1 for axis in (0, 1))
    total = torch.zeros_like(padded[:, :, :rows:down, :columns:down])
    for p, q in itertools.product(range(filter.shape[0]), range(filter.shape[1])):
        total = total + filter[p, q] * padded[:, :, p : p + rows : down, q : q + columns : down]
    return total


def _taps(
    start: Tensor, end: Tensor, steps: int, scale: float, extent: int
) -> list[tuple[Tensor, Tensor]]:
    """For each box's samples along one axis: the two pixels that they lie between, and the share
    of each. Pixel `extent` stands for all that is outside."""
    middles = torch.arange(steps, dtype=start.dtype, device=start.device) + 0.5
    place = (start * scale - 0.5)[:, None] + middles * ((end - start) * scale / steps)[:, None]
    near = (place >= -1) & (place <= extent)
    place = torch.where(near, place, 0).clamp(0, extent - 1)
    low = place.detach().floor()
    return [
        (torch.where(near, low.long() + side, extent), share)
        for side, share in enumerate((1 - (place - low), place - low))
    ]


def roi_align(image: Tensor, boxes: Tensor, size: int, scale: float, samples: int) -> Tensor:
    count, channels, height, width = image.shape
    padded = functional.pad(image.permute(0, 2, 3, 1), (0, 0, 0, 1, 0, 1, 0, 1))
    number = boxes[:, 0].detach()
    number = torch.where((number > -1) & (number < count), number, count).long()
    rows = _taps(boxes[:, 2], boxes[:, 4], size * samples, scale, height)
    columns = _taps(boxes[:, 1], boxes[:, 3], size * samples, scale, width)
    terms = [
        padded[number[:, None, None], row[:, :, None], column[:, None]]
        * (by_row[:, :, None] * by_column[:, None])[..., None]
        for (row, by_row), (column, by_column) in itertools.product(rows, columns)
    ]
    bins = sum(terms[1:], terms[0]).reshape(boxes.shape[0], size, samples, size, samples, channels)
    return bins.mean((2, 4)).permute(0, 3, 1, 2)


def _boxes(count: int, images: int, side: int) -> Tensor:
    corner = torch.rand(count, 2) * side - 2
    far = corner + torch.rand(count, 2) * side / 2
    return torch.cat([torch.randint(images, (count, 1)), corner, far], 1)


def roi_align_examples() -> Iterator[Arguments]:
    for channels in (3, 40):
        yield {"image": torch.randn(2, channels, 9, 11), "boxes": _boxes(5, 2, 10), "size": 3}


def roi_align_benchmark() -> Arguments:
    return {"image": torch.randn(1, 64, 100, 100), "boxes": _boxes(100, 1, 100)}


def cross_entropy_examples() -> Iterator[Arguments]:
    yield {"logits": torch.randn(9, 70), "target": torch.randint(-2, 72, (9,))}


def upfirdn_examples() -> Iterator[Arguments]:
    for up, down in ((1, 1), (2, 1), (1, 2), (3, 2)):
        settings = {"up": up, "down": down, "before": 2, "after": 1}
        yield {"x": torch.randn(2, 3, 5, 70), "filter": torch.randn(4, 3), **settings}
