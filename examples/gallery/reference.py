"""The gallery's operators in ordinary PyTorch."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Arguments = dict[str, Any]

# The kernel never multiplies the zeros between pixels, so a NaN tap reaches fewer outputs there.
DOMAINS = {"upfirdn": {"filter": "finite"}}
NOT_EXPORTABLE = {"nms"}  # it branches on the data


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


def scatter_max(x: Tensor, index: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Row `size` takes all that is outside, and row `edges` of `x` stands for none."""
    edges, features = x.shape
    rows = torch.where((index >= 0) & (index < size), index, size)[:, None].expand(x.shape)

    def pooled(values: Tensor, start: float, how: str) -> Tensor:
        return values.new_full((size + 1, features), start).scatter_reduce(0, rows, values, how)

    plain, is_nan = x.detach(), x.isnan()
    largest = pooled(plain.masked_fill(is_nan, -math.inf), -math.inf, "amax").gather(0, rows)
    meets_nan = pooled(is_nan.long(), 0, "amax").gather(0, rows) > 0
    wins = is_nan | ((plain == largest) & ~meets_nan)
    numbers = torch.where(wins, torch.arange(edges, device=x.device)[:, None], edges)
    source = pooled(numbers, edges, "amin")[:size]
    return functional.pad(x, (0, 0, 0, 1)).gather(0, source), torch.where(
        source < edges, source, -1
    )


def knn(a: Tensor, b: Tensor, k: int) -> tuple[Tensor, Tensor]:
    squared = (a[:, :, None] - b[:, None]).square().sum(3)
    if torch.onnx.is_in_onnx_export():  # where topk is stable, and a stable sort is missing
        distance, index = squared.topk(k, largest=False)
    else:
        distance, index = squared.sort(dim=2, stable=True)
    return distance[..., :k], index[..., :k]


def farthest_points(points: Tensor, count: int) -> Tensor:
    chosen = [points.new_zeros((len(points), 1), dtype=torch.int64)]
    nearest = torch.full_like(points[..., 0], math.inf)
    for _ in range(count - 1):
        latest = points.gather(1, chosen[-1][..., None].expand(-1, 1, 3))
        distance = (points - latest).square().sum(2)
        nearest = torch.where(nearest < distance, nearest, distance)
        chosen.append(nearest.argmax(1, keepdim=True))
    return torch.cat(chosen, 1)[:, :count]


def soft_dtw(cost: Tensor, gamma: float) -> Tensor:
    """A diagonal has a cell for each row, after one for the border above them."""
    batch, rows, columns = cost.shape
    if rows == 0 or columns == 0:
        return cost.sum((1, 2)) + (0 if rows == columns else math.inf)
    earlier = cost.new_full((batch, rows + 1), math.inf)
    latest = functional.pad(cost[:, :1, 0], (1, rows - 1), value=math.inf)
    for d in range(1, rows + columns - 1):
        top, end = max(d - columns + 1, 0), min(d + 1, rows)
        before = torch.stack(
            [latest[:, top:end], latest[:, top + 1 : end + 1], earlier[:, top:end]]
        )
        own = torch.arange(top, end, device=cost.device)
        cells = cost[:, own, d - own] - gamma * (-before / gamma).logsumexp(0)
        earlier, latest = latest, functional.pad(cells, (top + 1, rows - end), value=math.inf)
    return latest[:, -1]


def nms(boxes: Tensor, scores: Tensor, threshold: float) -> tuple[Tensor, Tensor]:
    left = scores.argsort(descending=True, stable=True)
    keep, count = torch.full_like(left, -1), 0
    areas = (boxes[:, 2:] - boxes[:, :2]).clamp(min=0).prod(1)
    while len(left):
        best, left = left[0], left[1:]
        keep[count], count = best, count + 1
        sides = boxes[left, 2:].minimum(boxes[best, 2:]) - boxes[left, :2].maximum(boxes[best, :2])
        common = sides.clamp(min=0).prod(1)
        left = left[~(common / (areas[best] + areas[left] - common) > threshold)]
    return keep, keep.new_tensor(count)


def _uniform(seed: Tensor, count: int) -> Tensor:
    """Philox4x32-10, with 32-bit words in int64, whose products wrap."""
    low, counter = 0xFFFFFFFF, torch.arange((count + 3) // 4, device=seed.device)
    a, b, c, d = counter & low, counter >> 32, counter * 0, counter * 0
    for turn in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a = ((second >> 32) ^ b ^ (seed + turn * 0x9E3779B9)) & low
        c = ((first >> 32) ^ d ^ ((seed >> 32) + turn * 0xBB67AE85)) & low
        b, d = second & low, first & low
    return (torch.stack([a, b, c, d], 1).flatten()[:count] >> 8) / 2**24


def dropout_add_norm(x: Tensor, residual: Tensor, weight: Tensor, seed: Tensor, p: float) -> Tensor:
    kept = _uniform(seed, x.numel()).view(x.shape) >= p
    total = torch.where(kept, x * (1 / (1 - p) if p < 1 else 0), 0) + residual
    return total * (total.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * weight


def quantise_rows(x: Tensor) -> tuple[Tensor, Tensor]:
    scale = functional.pad(x.abs(), (0, 1)).amax(-1, keepdim=True) / 448
    return (x / torch.where(scale == 0, 1, scale)).clamp(-448, 448).to(torch.float8_e4m3fn), scale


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


def nms_examples() -> Iterator[Arguments]:
    for count, threshold in ((40, 0.1), (600, 0.3)):
        boxes = _boxes(count, 1, 100)[:, 1:]
        yield {"boxes": boxes, "scores": torch.rand(count), "threshold": threshold}


def nms_benchmark() -> Arguments:
    return {"boxes": _boxes(2000, 1, 800)[:, 1:], "scores": torch.rand(2000), "threshold": 0.5}
