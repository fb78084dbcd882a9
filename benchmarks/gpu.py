"""The GPU benchmarks, in one table. Needs only PyTorch; kornia's rows appear if it is installed."""

import functools
import importlib.util
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from rows import HEADER, Row, gradients, race, tilts
from torch import Tensor
from torch.nn.functional import grid_sample

from oneop import ops


def _grid(matrix: Tensor, height: int, width: int) -> Tensor:
    axes = (torch.arange(it, dtype=matrix.dtype, device=matrix.device) for it in (height, width))
    y, x = torch.meshgrid(*axes, indexing="ij")
    inverse = torch.linalg.inv_ex(matrix)[0]  # inverse() would synchronise
    u, v, w = (torch.stack([x, y, torch.ones_like(x)], -1) @ inverse.mT[:, None]).unbind(-1)
    return torch.stack([u * (2 / (width - 1)), v * (2 / (height - 1))], -1) / w[..., None] - 1


def _by_grid_sample(image: Tensor, matrix: Tensor, size: tuple[int, int]) -> Tensor:
    return grid_sample(image, _grid(matrix, *size), align_corners=True)


def _peer() -> tuple[str, Callable[..., Tensor]]:
    if importlib.util.find_spec("kornia") is None:
        return "grid + grid_sample (no kornia here)", _by_grid_sample
    import kornia

    return "kornia", kornia.geometry.warp_perspective


def _race(
    work: str, ours: Callable[[], Any], name: str, theirs: Callable[[], Any], target: float
) -> Row:
    return race(work, ours, {name: theirs}, note=f"target {target}x", cuda=True)


def ncrelu() -> Iterator[Row]:
    for dtype in (torch.float32, torch.float16):
        x = torch.randn(64, 256, 64, 64, device="cuda", dtype=dtype)
        assert torch.equal(ops.ncrelu(x), torch.cat([x.clamp(min=0), x.clamp(max=0)], 1))
        same_traffic = x.new_empty(x.numel() * 3 // 2)  # NCReLU reads once and writes twice
        yield _race(
            f"NCReLU, {dtype}",
            functools.partial(ops.ncrelu, x),
            "device copy",
            same_traffic.clone,
            0.9,
        )


def warp() -> Iterator[Row]:
    name, peer = _peer()
    for shape in ((32, 3, 224, 224), (8, 3, 1080, 1920)):
        image, matrix = torch.rand(shape, device="cuda"), tilts(shape[0], *shape[2:]).cuda()
        ours = functools.partial(ops.warp_perspective, image, matrix)
        theirs = functools.partial(peer, image, matrix, shape[2:])
        free = functools.partial(
            grid_sample, image, _grid(matrix.double(), *shape[2:]).float(), align_corners=True
        )
        torch.testing.assert_close(ours(), free(), atol=4e-3, rtol=0)
        work = "x".join(map(str, shape))
        yield _race(f"warp, {work}", ours, name, theirs, 4)
        yield _race(f"warp, {work}", ours, "grid_sample, given its grid", free, 1)

        leaves = [image.requires_grad_(), matrix.requires_grad_()]
        steps = [
            functools.partial(gradients, it, leaves, torch.ones_like(image))
            for it in (ours, theirs)
        ]
        torch.testing.assert_close(steps[0]()[0], steps[1]()[0], atol=2e-2, rtol=0)
        yield _race(f"warp forward + backward, {work}", steps[0], name, steps[1], 3)


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("PyTorch sees no GPU")
    print(f"{torch.cuda.get_device_name()}; torch {torch.__version__}\n\n{HEADER}")
    torch.manual_seed(0)
    for group in (ncrelu, warp):
        for row in group():
            print(row, flush=True)


if __name__ == "__main__":
    main()
