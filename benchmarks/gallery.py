"""The operators of examples/gallery and more_loops, at random shapes, beside their best peers."""

import functools
import itertools
import math
import random
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torchvision
from rows import Row, gradients, race
from torch import Tensor
from torch.nn import functional

import oneop
from oneop._hosts.torch.binding import binding_of
from oneop._hosts.torch.compare import compare

GALLERY = Path(__file__).parents[1] / "examples" / "gallery"
MORE = GALLERY.with_name("more_loops")
DRAWS = 4
DTYPES = (torch.float32, torch.bfloat16)

Function = Callable[..., Any]


class Problem(NamedTuple):
    inputs: list[Tensor]
    attributes: list[Any]
    peers: dict[str, Function]  # each takes the inputs
    frozen: tuple[int, ...] = ()  # the floating-point inputs that training leaves alone


class Sizes(random.Random):
    def between(self, low: float, high: float) -> int:
        """Uniform in the logarithm."""
        return max(round(math.exp(self.uniform(math.log(low), math.log(high)))), 1)


def _folder(name: str) -> Path:
    return GALLERY if (GALLERY / f"{name}.cc").exists() else MORE


def _ours(name: str) -> Function:
    return getattr(oneop.load(_folder(name)), name)


def _plain(name: str) -> Function:
    _ours(name)
    reference = binding_of(_folder(name).name, name).reference
    assert reference is not None
    return reference.function


def _compiled(function: Function) -> Function:
    return torch.compile(function, dynamic=False, fullgraph=True)


def causal_conv(sizes: Sizes) -> Problem:
    channels, steps, taps = sizes.between(64, 2048), sizes.between(25, 4096), sizes.randint(2, 4)
    batch = math.ceil(sizes.between(3e5, 4e6) / (channels * steps))

    def by_conv1d(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        whole = functional.conv1d(x, weight[:, None], bias, padding=taps - 1, groups=channels)
        return functional.silu(whole[..., :steps])

    inputs = torch.randn(batch, channels, steps), torch.randn(channels, taps), torch.randn(channels)
    peers = {"conv1d": by_conv1d, "compiled": _compiled(_plain("causal_conv"))}
    return Problem(list(inputs), [], peers)


def roi_align(sizes: Sizes) -> Problem:
    images, channels = sizes.randint(1, 2), sizes.between(24, 256)
    height, width, count = sizes.between(30, 200), sizes.between(30, 200), sizes.between(50, 500)
    corners = torch.rand(count, 2, 2).sort(1).values.flatten(1) * torch.tensor([width, height] * 2)
    boxes = torch.cat([torch.randint(images, (count, 1)), corners], 1)
    size = sizes.choice([7, 7, 14])

    def by_torchvision(image: Tensor, boxes: Tensor) -> Tensor:
        """It has no bfloat16 kernel, and casts so under autocast."""
        pooled = torchvision.ops.roi_align(image.float(), boxes.float(), size, 1.0, 2, aligned=True)
        return pooled.to(image.dtype)

    image = torch.randn(images, channels, height, width)
    return Problem([image, boxes], [size, 1.0, 2], {"torchvision": by_torchvision}, (1,))


def gated_recurrence(sizes: Sizes) -> Problem:
    steps, channels = sizes.between(64, 2048), sizes.between(40, 1024)
    shape = math.ceil(sizes.between(3e5, 4e6) / (channels * steps)), steps, channels
    inputs = [torch.randn(shape), torch.randn(shape), torch.randn(shape[0], channels)]
    return Problem(inputs, [], {"an eager loop": _plain("gated_recurrence")})


def nearest_point(sizes: Sizes) -> Problem:
    clouds = sizes.between(1, 8)
    inputs = [torch.randn(clouds, sizes.between(200, 3000), 3) for _ in "ab"]
    peers = {
        "cdist": lambda a, b: torch.cdist(a.float(), b.float()).min(2),
        "compiled": _compiled(_plain("nearest_point")),
    }
    return Problem(inputs, [], peers)


def cross_entropy(sizes: Sizes) -> Problem:
    classes = sizes.between(25, 100_000)
    count = math.ceil(sizes.between(5e5, 1e7) / classes)
    fused = functools.partial(functional.cross_entropy, reduction="none")
    inputs = [torch.randn(count, classes) * 3, torch.randint(classes, (count,))]
    return Problem(inputs, [], {"eager": fused, "compiled": _compiled(fused)})


def upfirdn(sizes: Sizes) -> Problem:
    channels, height, width = sizes.between(3, 256), sizes.between(16, 256), sizes.between(16, 256)
    batch = math.ceil(sizes.between(2e5, 2e6) / (channels * height * width))
    up, down = sizes.choice([(2, 1), (2, 1), (1, 2), (1, 1)])
    taps = 4
    padding = 2 if up > 1 else 1

    def by_convolution(x: Tensor, filter: Tensor) -> Tensor:
        weight = filter.expand(channels, 1, taps, taps)
        if up == 1:
            return functional.conv2d(x, weight, stride=down, padding=padding, groups=channels)
        return functional.conv_transpose2d(
            x, weight.flip(2, 3), stride=up, padding=taps - 1 - padding, groups=channels
        )

    inputs = [torch.randn(batch, channels, height, width), torch.randn(taps, taps)]
    name = "conv2d" if up == 1 else "conv_transpose2d"
    return Problem(inputs, [up, down, padding, 1], {name: by_convolution}, (1,))


def local_correlation(sizes: Sizes) -> Problem:
    batch, channels = sizes.randint(1, 2), sizes.between(32, 128)
    height, width, radius = sizes.between(24, 56), sizes.between(40, 128), sizes.randint(3, 4)
    side, wide = 2 * radius + 1, width + 2 * radius

    def by_windows(a: Tensor, b: Tensor) -> Tensor:
        windows = functional.pad(b, [radius] * 4).unfold(2, height, 1).unfold(3, width, 1)
        return (a[:, :, None, None] * windows).sum(1).flatten(1, 2) / channels**0.5

    def by_products(a: Tensor, b: Tensor) -> Tensor:
        """A matrix product for each row, of which a band is kept."""
        rows = functional.pad(b, [radius] * 4).transpose(1, 2).contiguous()
        pixels = a.permute(0, 2, 3, 1).contiguous()
        band = (batch, side, height, width), (height * width * wide, 1, width * wide, wide + 1)
        bands = [(pixels @ rows[:, i : i + height]).as_strided(*band) for i in range(side)]
        return torch.cat(bands, 1) / channels**0.5

    inputs = [torch.randn(batch, channels, height, width) for _ in "ab"]
    return Problem(inputs, [radius], {"matmul": by_products, "compiled": _compiled(by_windows)})


def three_interpolate(sizes: Sizes) -> Problem:
    batch, channels, known = sizes.between(2, 8), sizes.between(64, 512), sizes.between(64, 1024)

    def by_bags(features: Tensor, index: Tensor, weight: Tensor) -> Tensor:
        rows = (index + torch.arange(batch)[:, None, None] * known).flatten(0, 1)
        table = features.transpose(1, 2).reshape(-1, channels)
        sums = functional.embedding_bag(
            rows, table, per_sample_weights=weight.flatten(0, 1), mode="sum"
        )
        return sums.view(batch, -1, channels).transpose(1, 2).contiguous()

    points = batch, 4 * known, 3
    inputs = [torch.randn(batch, channels, known), torch.randint(known, points), torch.rand(points)]
    peers = {"embedding_bag": by_bags, "compiled": _compiled(_plain("three_interpolate"))}
    return Problem(inputs, [], peers)


PROBLEMS = (
    *(causal_conv, roi_align, gated_recurrence, nearest_point, cross_entropy, upfirdn),
    *(local_correlation, three_interpolate),
)


class Case(NamedTuple):
    problem: Callable[[Sizes], Problem]
    dtype: torch.dtype
    draw: int
    trains: bool

    @property
    def seed(self) -> str:
        dtype = str(self.dtype).removeprefix("torch.")
        return f"gallery {self.problem.__name__}, {dtype}, draw {self.draw}"

    def __str__(self) -> str:
        return f"{self.seed}, {'training' if self.trains else 'forward'}"


def cases() -> Iterator[Case]:
    for trains, problem, dtype in itertools.product((False, True), PROBLEMS, DTYPES):
        if not trains or _folder(problem.__name__) == GALLERY:
            yield from (Case(problem, dtype, draw, trains) for draw in range(DRAWS))


def _first(results: Any) -> Tensor:
    return results if isinstance(results, Tensor) else results[0]


def _step(function: Function, inputs: list[Tensor], upstream: Tensor) -> tuple[Tensor, ...]:
    leaves = [x for x in inputs if x.requires_grad]
    return gradients(lambda: _first(function(*inputs)), leaves, upstream)


def measure(case: Case, seconds: float) -> Row:
    name = case.problem.__name__
    torch.compiler.reset()
    inputs, attributes, peers, frozen = case.problem(Sizes(case.seed))
    inputs = [x.to(case.dtype) if x.is_floating_point() else x for x in inputs]
    wide = [x.float().clone() if x.is_floating_point() else x for x in inputs]
    kernel, reference = _ours(name), _plain(name)

    def ours(*tensors: Tensor) -> Any:
        return kernel(*tensors, *attributes)

    def plain(*tensors: Tensor) -> Any:
        return reference(*tensors, *attributes)

    expected = _first(plain(*wide))
    compare(str(case), _first(ours(*inputs)), expected.to(case.dtype))
    assert all(_first(peer(*inputs)).shape == expected.shape for peer in peers.values())
    functions = {"oneop": ours, **peers}
    calls = {title: functools.partial(function, *inputs) for title, function in functions.items()}
    if case.trains:
        for n, x in (*enumerate(inputs), *enumerate(wide)):
            x.requires_grad_(x.is_floating_point() and n not in frozen)
        upstream = torch.randn_like(expected, dtype=case.dtype)
        calls = {
            title: functools.partial(_step, function, inputs, upstream)
            for title, function in functions.items()
        }
        for got, exact in zip(calls["oneop"](), _step(plain, wide, upstream.float()), strict=True):
            assert (got - exact).norm() <= max(torch.finfo(case.dtype).eps, 1e-4) * exact.norm()
    shapes = " and ".join("x".join(map(str, x.shape)) for x in inputs[:2])
    note = f"{shapes} {attributes or ''}".strip()
    return race(str(case), calls.pop("oneop"), dict(calls), seconds, note)


def summary(rows: dict[tuple[Case, int], Row]) -> str:
    """Geometric means. The last column is the gain of the most threads over the fewest."""
    counts = sorted({count for _, count in rows})
    columns = [(dtype, count) for count in counts for dtype in DTYPES]
    titles = [f"{str(dtype).removeprefix('torch.')}, {count}" for dtype, count in columns]
    lines = [
        f"| Operator | {' | '.join(titles)} | Slowest case | Gain from threads |",
        "|---|" + "--:|" * (len(columns) + 2),
    ]

    def mean(ratios: list[float]) -> str:
        return f"{statistics.geometric_mean(ratios):.2f}x" if ratios else ""

    groups: dict[str, dict[tuple[Case, int], Row]] = {}
    for key, row in rows.items():
        name, work = key[0].problem.__name__, ", with backward" * key[0].trains
        for title in ("the gallery", name) if _folder(name) == GALLERY else (name,):
            groups.setdefault(title + work, {})[key] = row
    for name, own in groups.items():
        cells = [
            mean([row.ratio for (case, n), row in own.items() if (case.dtype, n) == column])
            for column in columns
        ]
        gains = [
            rows[case, counts[0]].ours / row.ours
            for (case, n), row in own.items()
            if n == counts[-1] != counts[0]
        ]
        slowest = min(row.ratio for row in own.values())
        lines.append(f"| {name} | {' | '.join(cells)} | {slowest:.2f}x | {mean(gains)} |")
    return "\n".join(lines)
