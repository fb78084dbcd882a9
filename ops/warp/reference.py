"""The warps in ordinary PyTorch.

Positions use only element-wise arithmetic, which no runtime lowers to half precision or TF32 as it
may a matrix product. Nothing branches on an extent, so that exported graphs keep dynamic sizes.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

# A border value is rounded to the image's own dtype.
TAKES_HALVES = {"warp_perspective", "warp_affine", "warp_crops"}
# Positions are within 1/1000 pixel. `oneop check` multiplies this by the largest value.
TOLERANCES = {"warp_perspective": 2e-3, "warp_affine": 2e-3, "warp_crops": 2e-3}
# The other integers, and bools, are labels: they are copied, and never become floats.
_ROUNDED = (torch.uint8, torch.uint16, torch.int16)


def _finite(x: Tensor) -> Tensor:
    return x.abs() < math.inf


def _homography(matrix: Tensor, inverse: bool) -> tuple[list[Tensor], Tensor]:
    """The entries of the map from output to source, each [N, 1, 1], and whether it exists."""
    matrix = matrix.to(torch.float64 if matrix.device.type in ("cpu", "cuda") else torch.float32)
    matrix = matrix if matrix.dim() == 3 else matrix[None]
    valid = _finite(matrix.abs().sum((1, 2), keepdim=True))
    matrix = torch.where(valid, matrix, 0.0)
    a = [matrix[:, r : r + 1, c : c + 1] for r in range(matrix.shape[1]) for c in range(3)]
    if len(a) == 6:
        a += [torch.zeros_like(a[0]), torch.zeros_like(a[0]), torch.ones_like(a[0])]
    if inverse:
        return a, valid

    def products(row: int, column: int) -> tuple[Tensor, Tensor]:
        def at(r: int, c: int) -> Tensor:
            return a[(column + r) % 3 * 3 + (row + c) % 3]

        return at(1, 1) * at(2, 2), at(1, 2) * at(2, 1)

    pairs = [products(row, column) for row in range(3) for column in range(3)]
    adjugate = [left - right for left, right in pairs]
    terms = [a[i] * adjugate[3 * i] for i in range(3)]
    sizes = [a[i].abs() * (pairs[3 * i][0].abs() + pairs[3 * i][1].abs()) for i in range(3)]
    regular = (terms[0] + terms[1] + terms[2]).abs() * 2.0**50 > sizes[0] + sizes[1] + sizes[2]
    return adjugate, valid & regular


def _taps(
    position: Tensor, size: int, interpolation: str, border: str, dtype: torch.dtype
) -> tuple[list[tuple[Tensor, Tensor, Tensor]], Tensor]:
    """One axis: each tap's index, weight and whether it is inside; and whether any tap is."""
    base = (position.round() if interpolation == "nearest" else position.floor()).detach()
    f = (position - base).to(dtype)
    g = 1 - f
    weights = [g, f]
    if interpolation == "nearest":
        weights = [f * 0 + 1]
    elif interpolation in ("cubic", "bicubic"):
        inner = [(1.25 * t - 2.25) * t * t + 1 for t in (f, g)]
        weights = [-0.75 * f * g * g, *inner, -0.75 * f * g * f]
        base = base - 1

    extent = position.new_full((), size)
    last = extent - 1
    period = {"wrap": extent, "reflect": 2 * extent}.get(border, 2 * last).clamp(min=1)
    taps = []
    for k, weight in enumerate(weights):
        i = base + k
        inside = (i > -1) & (i < extent)
        if border not in ("constant", "replicate"):
            i = i - (i / period).floor() * period
            i = torch.where(i < extent, i, period - i - (1 if border == "reflect" else 0))
        taps.append((torch.minimum(i, last).clamp(min=0).long(), weight[..., None], inside))
    return taps, (base > -len(weights)) & (base < extent)


def _to_pixel(values: Tensor, dtype: torch.dtype) -> Tensor:
    if dtype in _ROUNDED:
        values = values.round().clamp(torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    return values.to(dtype)


def _look_up(table: Tensor, rows: Tensor) -> Tensor:
    """An embedding exports as one Gather, but an empty one has no second derivative."""
    empty = isinstance(rows.numel(), int) and rows.numel() == 0
    return table[rows] if empty else torch.nn.functional.embedding(rows, table)


def _sample(
    image: Tensor,
    matrix: Tensor,
    index: Tensor | None,
    size: Sequence[int] | None,
    interpolation: str,
    border: str,
    border_value: Sequence[float],
    inverse: bool,
    layout: str,
) -> Tensor:
    """Unrounded samples as [N, height, width, C]."""
    labels = not image.dtype.is_floating_point and image.dtype not in _ROUNDED
    real = torch.float64 if image.dtype == torch.float64 else torch.float32
    pixels = image.to(torch.int64 if labels else real)
    if pixels.dim() == 2:
        pixels = pixels[..., None]
    elif layout == "nchw":
        pixels = pixels.movedim(pixels.dim() - 3, pixels.dim() - 1)
    pixels = pixels if pixels.dim() == 4 else pixels[None]
    count, height, width, channels = pixels.shape
    # Dead pixels read row 0, which the extra row supplies if the image is empty.
    table = torch.cat([pixels.flatten(0, 2), pixels.new_zeros(1, channels)])

    if image.dtype in (torch.uint8, torch.uint16):
        top = torch.iinfo(image.dtype).max
        border_value = [round(min(value, top)) if value > 0 else 0 for value in border_value]
    fill = table.new_tensor([int(value) for value in border_value] if labels else border_value)
    if image.dtype in (torch.float16, torch.bfloat16):
        fill = fill.to(image.dtype).to(table.dtype)

    m, live = _homography(matrix, inverse)
    index = torch.arange(count, device=image.device) if index is None else index.long()
    index = index[:, None, None]
    live = live & (index > -1) & (index < count)
    rows, columns = (height, width) if size is None else size
    y = torch.arange(rows, device=image.device).to(m[0].dtype)[:, None]
    x = torch.arange(columns, device=image.device).to(m[0].dtype)
    u, v, w = (m[i] * x + m[i + 1] * y + m[i + 2] for i in (0, 3, 6))
    # Each `where` keeps a dead pixel's infinities out of the gradient.
    live = live & (w.abs() > 0)
    w = torch.where(live, w, 1.0)
    u, v = u / w, v / w
    live = live & _finite(u) & _finite(v)
    u, v = torch.where(live, u, 0.0), torch.where(live, v, 0.0)
    live = live & (u.new_full((), height * width) > 0)

    across, touches_x = _taps(u, width, interpolation, border, table.dtype)
    down, touches_y = _taps(v, height, interpolation, border, table.dtype)
    if border == "constant":
        live = live & touches_x & touches_y
    first_row = index * height
    lines = []
    for row, row_weight, row_inside in down:
        terms = []
        for column, weight, inside in across:
            position = torch.where(live, (first_row + row) * width + column, 0)
            tap = _look_up(table, position)
            if border == "constant":
                tap = torch.where((row_inside & inside)[..., None], tap, fill)
            terms.append(tap * weight)
        lines.append(sum(terms[1:], terms[0]) * row_weight)
    return torch.where(live[..., None], sum(lines[1:], lines[0]), fill)


def warp_perspective(
    image: Tensor, matrix: Tensor, size: Sequence[int] | None, layout: str, **sampling: Any
) -> Tensor:
    warped = _sample(image, matrix, None, size, layout=layout, **sampling)
    if layout == "nchw":
        warped = warped.permute(0, 3, 1, 2)
    if image.dim() < 4 and matrix.dim() == 2:
        warped = warped[0]
        if image.dim() == 2:
            warped = warped[0] if layout == "nchw" else warped[..., 0]
    return _to_pixel(warped, image.dtype)


warp_affine = warp_perspective


def warp_crops(
    images: Tensor,
    matrices: Tensor,
    image_index: Tensor,
    mean: Sequence[float],
    std: Sequence[float],
    reverse_channels: bool,
    dtype: str,
    valid_size: Tensor | None,
    pad_value: float,
    **sampling: Any,
) -> Tensor:
    crops = _sample(images, matrices, image_index, **sampling)
    if reverse_channels:
        crops = crops.flip(-1)
    crops = (crops - crops.new_tensor(mean)) / crops.new_tensor(std)
    if valid_size is not None:
        y, x = (torch.arange(extent, device=crops.device) for extent in crops.shape[1:3])
        valid = (y[:, None] < valid_size[:, :1, None]) & (x < valid_size[:, 1:, None])
        crops = torch.where(valid[..., None], crops, pad_value)
    return crops.permute(0, 3, 1, 2).to(getattr(torch, dtype))


def _within_reach(matrix: Tensor, _: Any) -> Tensor:
    """Beyond 2^53, the arithmetic above cannot tell where a position wraps to."""
    return torch.where(_finite(matrix), matrix.clamp(-1e9, 1e9), matrix)


DOMAINS = {
    "warp_perspective": {"matrix": _within_reach},
    "warp_affine": {"matrix": _within_reach},
    "warp_crops": {"matrices": _within_reach},
}


def _examples(rows: int, count: int) -> Iterator[tuple[Tensor, Tensor, dict[str, Any]]]:
    dtypes = itertools.cycle((torch.float32, torch.uint8, torch.float64, torch.float16))
    borders = ("constant", "replicate", "reflect", "reflect101", "wrap")
    modes = itertools.product(borders, ("linear", "cubic", "nearest"))
    for number, ((border, interpolation), dtype) in enumerate(zip(modes, dtypes, strict=False)):
        layout = "nhwc" if number % 2 else "nchw"
        image = torch.rand((2, 9, 21, 3) if number % 2 else (2, 3, 9, 21)) * 255
        spread = torch.tensor([[0.2, 0.2, 3], [0.2, 0.2, 3], [0.004, 0.004, 0]])
        matrix = torch.eye(3) + torch.randn(count, 3, 3) * spread
        options = {"interpolation": interpolation, "border": border, "layout": layout}
        extra = {"size": [7, 19], "border_value": [3.0, 5.0, 7.0], "inverse": number % 5 == 2}
        matrix = matrix[:, :rows].to(torch.float64 if dtype == torch.float64 else torch.float32)
        yield image.to(dtype), matrix, options | extra


def warp_perspective_examples() -> Iterator[dict[str, Any]]:
    for image, matrix, options in _examples(3, 2):
        yield {"image": image, "matrix": matrix, **options}
    yield {"image": torch.rand(0, 3, 4, 5), "matrix": torch.eye(3)}
    labels = torch.randint(2**30, (2, 9, 21), dtype=torch.int32)
    yield {"image": labels, "matrix": matrix[0], "interpolation": "nearest", "border_value": [-1.0]}


def warp_affine_examples() -> Iterator[dict[str, Any]]:
    for image, matrix, options in _examples(2, 1):
        yield {"image": image, "matrix": matrix[0], **options}


def warp_crops_examples() -> Iterator[dict[str, Any]]:
    padding = {"valid_size": torch.tensor([[7, 5], [2, 30], [0, 3], [4, 11]]), "pad_value": 0.5}
    for number, (images, matrices, options) in enumerate(_examples(3, 4)):
        yield {
            "images": images,
            "matrices": matrices[:, : 2 if number % 4 == 1 else 3],
            "image_index": torch.tensor([1, -1, 0, 1]),
            "mean": [120.0, 110.0, 100.0],
            "std": [60.0],
            "reverse_channels": number % 3 == 0,
            "dtype": "float16" if number % 4 == 3 else "float32",
            **options,
        } | (padding if number % 3 == 1 else {})


def warp_perspective_benchmark() -> dict[str, Any]:
    matrix = torch.tensor([[0.95, 0.08, 5], [-0.06, 1.02, 9], [1e-4, -2e-4, 1]])
    return {"image": torch.rand(8, 3, 224, 224), "matrix": matrix}


def warp_affine_benchmark() -> dict[str, Any]:
    call = warp_perspective_benchmark()
    return call | {"matrix": call["matrix"][:2]}


def warp_crops_benchmark() -> dict[str, Any]:
    return {
        "images": torch.randint(256, (1, 720, 1280, 3), dtype=torch.uint8),
        "matrices": warp_perspective_benchmark()["matrix"].expand(32, 3, 3),
        "image_index": torch.zeros(32, dtype=torch.int64),
        "size": (48, 320),
        "layout": "nhwc",
    }
