"""The GPU benchmarks, in one table. Needs only PyTorch and a build with CUDA.

Each call is timed twice beside its peer: replayed from a CUDA graph, which leaves only the kernels'
time, and eagerly, which includes Python's.
"""

import functools
import random
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
from rows import gradients, tilts
from torch import Tensor
from torch.nn.functional import grid_sample

import oneop
from oneop import ops
from oneop._build import new
from oneop._hosts.torch.timing import duration, side_by_side

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
REPLAYS = 10  # calls in one graph
Work = Callable[[], Any]


class Race(NamedTuple):
    work: str
    ours: Work
    peer: str
    theirs: Work


def _graphed(work: Work) -> Work:
    graph = torch.cuda.CUDAGraph()
    work()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        for _ in range(REPLAYS):
            work()
    return graph.replay


def _kernel_times(race: Race, seconds: float = 0.2) -> tuple[float, float]:
    contenders = {"ours": _graphed(race.ours), "theirs": _graphed(race.theirs)}
    times = side_by_side(contenders, seconds, cuda=True)
    return times["ours"] / REPLAYS, times["theirs"] / REPLAYS


def _row(race: Race) -> str:
    ours, theirs = _kernel_times(race)
    eager = side_by_side({"ours": race.ours, "theirs": race.theirs}, 0.2, cuda=True)
    ratios = (f"{ratio:.2f}x" for ratio in (theirs / ours, eager["theirs"] / eager["ours"]))
    return f"| {' | '.join([race.work, duration(ours), race.peer, duration(theirs), *ratios])} |"


def _spell(tensor: Tensor) -> str:
    return f"{'x'.join(map(str, tensor.shape))} {str(tensor.dtype).removeprefix('torch.')}"


def _grid(matrix: Tensor, source: torch.Size, size: tuple[int, ...]) -> Tensor:
    """`matrix` takes the output to the source."""
    axes = (torch.arange(n, dtype=matrix.dtype, device=matrix.device) for n in size)
    y, x = torch.meshgrid(*axes, indexing="ij")
    u, v, w = (torch.stack([x, y, torch.ones_like(x)], -1) @ matrix.mT[:, None]).unbind(-1)
    scaled = [u * (2 / (source[-1] - 1)), v * (2 / (source[-2] - 1))]
    return torch.stack(scaled, -1) / w[..., None] - 1


def _by_grid_sample(image: Tensor, matrix: Tensor) -> Tensor:
    return grid_sample(image, _grid(matrix, image.shape, image.shape[2:]), align_corners=True)


def _given_its_grid(image: Tensor, matrix: Tensor, size: tuple[int, ...], mode: Any) -> Race:
    grid = _grid(matrix.double(), image.shape, size).float()
    ours = functools.partial(ops.warp_perspective, image, matrix, size, mode, inverse=True)
    name = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)
    theirs = functools.partial(grid_sample, image, grid, name, align_corners=True)
    assert ((ours() - theirs()).abs() > 4e-3).float().mean() < 2e-3  # nearest has ties
    return Race(f"warp, {mode}, {_spell(image)}", ours, "grid_sample, given its grid", theirs)


def ncrelu() -> Iterator[Race]:
    for dtype in (torch.float32, torch.float16):
        x = torch.randn(64, 256, 64, 64, device="cuda", dtype=dtype)
        assert torch.equal(ops.ncrelu(x), torch.cat([x.clamp(min=0), x.clamp(max=0)], 1))
        same_traffic = x.new_empty(x.numel() * 3 // 2)  # NCReLU reads once and writes twice
        ours = functools.partial(ops.ncrelu, x)
        yield Race(f"NCReLU, {_spell(x)}", ours, "device copy", same_traffic.clone)


def warp() -> Iterator[Race]:
    for shape in ((32, 3, 224, 224), (8, 3, 1080, 1920)):
        image, matrix = torch.rand(shape, device="cuda"), tilts(shape[0], *shape[2:]).cuda()
        for mode in ("nearest", "linear", "cubic"):
            yield _given_its_grid(image, matrix, shape[2:], mode)
        leaves = [image.requires_grad_(), matrix.requires_grad_()]
        ours, theirs = (
            functools.partial(
                gradients, functools.partial(function, *leaves), leaves, torch.ones_like(image)
            )
            for function in (functools.partial(ops.warp_perspective, inverse=True), _by_grid_sample)
        )
        torch.testing.assert_close(ours()[0], theirs()[0], atol=2e-2, rtol=0)
        yield Race(f"warp + backward, {_spell(image)}", ours, "grid and grid_sample", theirs)


def _beside_compile(name: str, ours: Any, formula: Any, *inputs: Tensor) -> Race:
    compiled = torch.compile(formula, dynamic=False)
    works = [functools.partial(function, *inputs) for function in (ours, compiled)]
    if inputs[0].requires_grad:
        upstream = torch.randn_like(inputs[0])
        works = [functools.partial(gradients, work, list(inputs), upstream) for work in works]
    torch.testing.assert_close(works[0](), works[1](), atol=2e-2, rtol=2e-2)
    return Race(f"{name}, {_spell(inputs[0])}", works[0], "torch.compile", works[1])


def _square_plus(x: Tensor) -> Tensor:
    return (x + torch.sqrt(x * x + 4)) / 2


def _rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    wide = x.float()
    return (wide * torch.rsqrt((wide * wide).mean(-1, keepdim=True) + 1e-6) * weight).to(x.dtype)


def authors() -> Iterator[Race]:
    with tempfile.TemporaryDirectory() as folder:
        new.create(Path(folder, "bench"))
        square_plus = oneop.load(Path(folder, "bench")).square_plus
    rms_norm = oneop.load(EXAMPLES / "rms_norm").rms_norm
    for dtype in (torch.float32, torch.bfloat16):
        torch.compiler.reset()
        x = torch.randn(16384, 4096, device="cuda", dtype=dtype)
        yield _beside_compile("square_plus", square_plus, _square_plus, x)
        leaf = x.detach().requires_grad_()
        yield _beside_compile("square_plus + backward", square_plus, _square_plus, leaf)
        for rows in (x, x.view(-1, 512)):
            weight = torch.rand(rows.shape[-1], device="cuda")
            yield _beside_compile("rms_norm", rms_norm, _rms_norm, rows, weight)
            leaves = [tensor.detach().requires_grad_() for tensor in (rows, weight)]
            yield _beside_compile("rms_norm + backward", rms_norm, _rms_norm, *leaves)


def random_warps(count: int = 40) -> str:
    rng, ratios = random.Random(0), {}
    for _ in range(count):
        source = [rng.randint(128, 1500) for _ in range(2)]
        size = tuple(rng.randint(96, 800) for _ in range(2))
        image = torch.rand(
            rng.choice([1, 4, 16]), rng.choice([1, 3, 4, 16]), *source, device="cuda"
        )
        fit = torch.diag(torch.tensor([source[1] / size[1], source[0] / size[0], 1]))
        race = _given_its_grid(image, (fit @ tilts(len(image), *size)).cuda(), size, "linear")
        ours, theirs = _kernel_times(race, 0.03)
        ratios[f"{_spell(image)} to {size[0]}x{size[1]}, {duration(ours)}"] = theirs / ours
    losing = sorted((ratio, name) for name, ratio in ratios.items() if ratio < 1)
    return "".join(f"{ratio:.2f}x  {name}\n" for ratio, name in losing) + (
        f"{count} random warps beside grid_sample: "
        f"{statistics.geometric_mean(ratios.values()):.2f}x, {len(losing)} losing"
    )


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("PyTorch sees no GPU")
    print(f"{torch.cuda.get_device_name()}; torch {torch.__version__}\n")
    print("| Work | oneop | Peer | Peer's time | Speed-up | Eagerly |\n|---|--:|---|--:|--:|--:|")
    torch.manual_seed(0)
    with torch.cuda.stream(torch.cuda.Stream()):  # the default one cannot be captured
        for group in (ncrelu, warp, authors):
            for race in group():
                print(_row(race), flush=True)
        print(f"\n{random_warps()}")


if __name__ == "__main__":
    main()
