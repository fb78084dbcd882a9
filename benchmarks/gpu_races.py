"""What gpu.py times: each operator beside a peer in plain PyTorch, on the default device.

`scale` multiplies the sizes that suit a CPU.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gallery
import torch
from problem import (
    ROOT,
    Function,
    Problem,
    Sizes,
    compiled,
    kernel_of,
    library_of,
    reference_in,
    reference_of,
)
from rows import gradients, tilts
from torch import Tensor
from torch.nn.functional import grid_sample

from oneop import ops

# Their peers on the CPU need other packages, so the reference stands in.
_BESIDE_REFERENCE = {"roi_align", "farthest_points", "soft_dtw", "nms"}
# One side waits for the device or copies to it, which a graph cannot capture.
_UNCAPTURABLE = {"nms", "perspective_transform"}


class Race(NamedTuple):
    name: str
    inputs: list[Tensor]
    ours: Function  # each function takes the inputs
    peer: str
    theirs: Function
    oracle: Function
    trained: tuple[int, ...] = ()  # the inputs whose gradients are taken
    tolerance: float = 1e-3

    @property
    def is_capturable(self) -> bool:
        return self.name not in _UNCAPTURABLE

    def __str__(self) -> str:
        first = self.inputs[0]
        shape, dtype = "x".join(map(str, first.shape)), str(first.dtype).removeprefix("torch.")
        return f"{self.name}{' + backward' * bool(self.trained)}, {shape} {dtype}"

    def steps(self) -> list[Callable[[], tuple[Tensor, ...]]]:
        """Ours, theirs and the oracle. Each gives its first output, or else the gradients."""
        inputs = [x.detach().requires_grad_(n in self.trained) for n, x in enumerate(self.inputs)]
        leaves = [inputs[n] for n in self.trained]
        upstream = torch.randn_like(gallery.first(self.ours(*inputs))) if leaves else None

        def step(function: Function) -> tuple[Tensor, ...]:
            if not leaves:
                return (gallery.first(function(*inputs)),)
            return gradients(lambda: gallery.first(function(*inputs)), leaves, upstream)

        return [functools.partial(step, f) for f in (self.ours, self.theirs, self.oracle)]


def _bound(function: Function, attributes: list[Any]) -> Function:
    return lambda *tensors: function(*tensors, *attributes)


def _both_ways(race: Race, frozen: tuple[int, ...] = ()) -> Iterator[Race]:
    floating = (n for n, x in enumerate(race.inputs) if x.is_floating_point())
    yield race
    yield race._replace(trained=tuple(n for n in floating if n not in frozen))


def _beside_reference(name: str, inputs: list[Tensor], *attributes: Any) -> Iterator[Race]:
    functions = getattr(ops, name), reference_in("oneop", name)
    ours, plain = (_bound(f, list(attributes)) for f in functions)
    return _both_ways(Race(name, inputs, ours, "its reference", plain, plain))


def _attention_by_grid_sample(
    sides: list[int], value: Tensor, _shapes: Tensor, locations: Tensor, weights: Tensor
) -> Tensor:
    """Each head is an image of its own, and its samples are [queries, points]."""
    samples = []
    for level, pixels in enumerate(value.split([side * side for side in sides], 1)):
        images = pixels.permute(0, 2, 3, 1).flatten(0, 1).unflatten(2, (sides[level], -1))
        grid = 2 * locations[:, :, :, level].transpose(1, 2).flatten(0, 1) - 1
        samples.append(grid_sample(images, grid, align_corners=False))
    shares = weights.transpose(1, 2).flatten(0, 1).flatten(2)[:, None]
    summed = (torch.cat(samples, 3) * shares).sum(3)
    return summed.reshape(len(value), -1, summed.shape[2]).mT


def built_in(scale: float) -> Iterator[Race]:
    """All but the warps."""
    count = math.ceil(4 * scale)
    for dtype in (torch.float32, torch.float16):
        yield from _beside_reference("ncrelu", [torch.randn(count, 256, 64, 64, dtype=dtype)], 1)
    cell = torch.randn(64 * count, 1024)
    yield from _beside_reference("lltm_cell", [torch.randn(len(cell), 3 * 1024), cell])
    square = torch.tensor([[0, 0], [9, 0], [9, 9], [0, 9]])
    quads = square + torch.rand(2, 256 * count, 4, 2)
    yield from _beside_reference("perspective_transform", list(quads))

    sides = [math.ceil(side * math.sqrt(scale)) for side in (28, 14, 7, 4)]
    pixels = sum(side * side for side in sides)
    points = 2, pixels, 8, len(sides), 4
    shapes = torch.tensor([[side, side] for side in sides])
    inputs = [torch.randn(2, pixels, 8, 32), shapes, torch.rand(*points, 2), torch.rand(points)]
    peer = functools.partial(_attention_by_grid_sample, sides)
    # A location's gradient jumps at each pixel centre, and rounding puts a few on the other side.
    race = Race("deformable_attention", inputs, ops.deformable_attention, "grid_sample", peer, peer)
    yield from _both_ways(race._replace(tolerance=2e-2))

    channels, steps = 48 * count, 16 * count
    u, z = torch.randn(2, 2, channels, steps)
    b, c = torch.randn(2, 2, 16, steps)
    a, d, bias = -torch.rand(channels, 16), torch.randn(channels), torch.rand(channels)
    inputs = [u, torch.rand_like(u), a, b, c, d, z, bias]
    yield from _beside_reference("selective_scan", inputs, None, True)


def _grid(matrix: Tensor, source: torch.Size, size: tuple[int, ...]) -> Tensor:
    """`matrix` takes the output to the source."""
    axes = (torch.arange(n, dtype=matrix.dtype, device=matrix.device) for n in size)
    y, x = torch.meshgrid(*axes, indexing="ij")
    u, v, *w = (torch.stack([x, y, torch.ones_like(x)], -1) @ matrix.mT[:, None]).unbind(-1)
    scaled = torch.stack([u * (2 / (source[-1] - 1)), v * (2 / (source[-2] - 1))], -1)
    return (scaled / w[0][..., None] if w else scaled) - 1


def _by_grid_sample(size: tuple[int, ...], image: Tensor, matrix: Tensor) -> Tensor:
    grid = _grid(matrix, image.shape, size)
    return grid_sample(image.expand(len(matrix), -1, -1, -1), grid, align_corners=True)


def _given_its_grid(image: Tensor, matrix: Tensor, size: tuple[int, ...], mode: Any) -> Race:
    grid = _grid(matrix.double(), image.shape, size).float()
    name = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)

    def ours(image: Tensor) -> Tensor:
        return ops.warp_perspective(image, matrix, size, mode, inverse=True)

    def peer(image: Tensor) -> Tensor:
        return grid_sample(image, grid, name, align_corners=True)

    tolerance = 5e-2 if mode == "nearest" else 1e-3  # it has ties
    title = "grid_sample, given its grid"
    return Race(f"warp_perspective, {mode}", [image], ours, title, peer, peer, (), tolerance)


def _with_its_grid(name: str, image: Tensor, matrix: Tensor, size: tuple[int, ...]) -> Race:
    index = [torch.zeros(len(matrix), dtype=torch.int64)] if name == "warp_crops" else []

    def ours(image: Tensor, matrix: Tensor) -> Tensor:
        return getattr(ops, name)(image, matrix, *index, size, inverse=True)

    # The peer's positions are floats, so on noise some of the matrix's slopes are a neighbour's.
    peer = functools.partial(_by_grid_sample, size)
    return Race(name, [image, matrix], ours, "a grid and grid_sample", peer, peer, (), 0.15)


def warps(scale: float) -> Iterator[Race]:
    side = math.ceil(48 * math.sqrt(scale))
    for shape in ((math.ceil(4 * scale), 3, 224, 224), (math.ceil(scale), 3, 8 * side, 14 * side)):
        image, matrix, size = torch.rand(shape), tilts(shape[0], *shape[2:]), shape[2:]
        for mode in ("nearest", "linear", "cubic"):
            yield _given_its_grid(image, matrix, size, mode)
        yield from _both_ways(_with_its_grid("warp_perspective", image, matrix, size))
    yield from _both_ways(_with_its_grid("warp_affine", image, matrix[:, :2], size))
    crops = tilts(math.ceil(4 * scale), 48, 320)
    yield from _both_ways(_with_its_grid("warp_crops", image[:1], crops, (48, 320)))


def random_warps(scale: float) -> Iterator[Race]:
    sizes = Sizes("warps")
    for _ in range(math.ceil(3 * scale)):
        source = [sizes.between(128, 1500) for _ in range(2)]
        size = tuple(sizes.between(96, 800) for _ in range(2))
        image = torch.rand(sizes.between(1, 2 * scale), sizes.choice([1, 3, 4, 16]), *source)
        fit = torch.diag(torch.tensor([source[1] / size[1], source[0] / size[0], 1]))
        yield _given_its_grid(image, fit @ tilts(len(image), *size), size, "linear")


def _gallery_races(draw: Callable[[Sizes], Problem], scale: float) -> Iterator[Race]:
    name = draw.__name__
    inputs, attributes, peers, frozen = draw(Sizes(name, scale))
    plain = _bound(reference_of(name), attributes)
    title = next(iter(peers))  # an eager one, since compiling them all would take too long
    peer = ("its reference", plain) if name in _BESIDE_REFERENCE else (title, peers[title])
    race = Race(name, inputs, _bound(kernel_of(name), attributes), *peer, plain)
    return _both_ways(race, frozen) if draw in gallery.TRAINED else iter([race])


def from_the_gallery(scale: float) -> Iterator[Race]:
    for family in gallery.FAMILIES.values():
        for draw in family:
            yield from _gallery_races(draw, scale)


def _rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    wide = x.float()
    return (wide * torch.rsqrt((wide * wide).mean(-1, keepdim=True) + 1e-6) * weight).to(x.dtype)


def beside_the_compiler(scale: float) -> Iterator[Race]:
    """An element-wise formula, and rows for a block and for a warp."""
    swiglu = library_of(ROOT / "benchmarks" / "formulas").swiglu
    rms_norm = library_of(ROOT / "examples" / "rms_norm").rms_norm
    for dtype, width in ((torch.float32, 512), (torch.bfloat16, 4096)):
        torch.compiler.reset()
        x = torch.randn(math.ceil(scale * 8e6 / width), width, dtype=dtype)
        for name, ours, formula, other in (
            ("swiglu", swiglu, reference_in("formulas", "swiglu"), torch.randn_like(x)),
            ("rms_norm", rms_norm, _rms_norm, torch.rand(width)),
        ):
            race = Race(name, [x, other], ours, "torch.compile", compiled(formula), formula)
            yield from _both_ways(race._replace(tolerance=2e-2))
