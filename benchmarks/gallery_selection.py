"""The gallery's operators that select, sort, scatter, draw and quantise.

The peers from other packages are imported when they are called, since gpu.py does without them.
"""

import functools
import math
from typing import Any

import numpy
import torch
from problem import Function, Problem, Sizes, compiled
from torch import Tensor
from torch.nn import functional


def scatter_max(sizes: Sizes) -> Problem:
    features = sizes.between(8, 256)
    edges = math.ceil(sizes.work(5e5, 1e7) / features)
    size = math.ceil(edges / sizes.between(3, 100))

    def reduced(x: Tensor, index: Tensor) -> Tensor:
        """It does not find the rows."""
        rows = index[:, None].expand(x.shape)
        return x.new_zeros(size, features).scatter_reduce_(0, rows, x, "amax", include_self=False)

    inputs = [torch.randn(edges, features), torch.randint(size, (edges,))]
    return Problem(inputs, [size], {"scatter_reduce": reduced})


def knn(sizes: Sizes) -> Problem:
    clouds, k = sizes.work(1, 4), sizes.between(3, 64)
    inputs = [torch.randn(clouds, sizes.between(200, 3000), 3) for _ in "ab"]

    def by_cdist(a: Tensor, b: Tensor) -> Any:
        return torch.cdist(a.float(), b.float()).topk(k, largest=False)

    return Problem(inputs, [k], {"cdist and topk": by_cdist})


def farthest_points(sizes: Sizes) -> Problem:
    clouds, points = sizes.work(1, 8), sizes.between(1000, 20_000)
    count = min(points // sizes.between(4, 32), 1024)

    def each_cloud(method: str, batch: Tensor, **options: int) -> Tensor:
        import fpsample

        sample = functools.partial(getattr(fpsample, method), start_idx=0, **options)
        found = [sample(cloud, count) for cloud in batch.float().numpy()]
        return torch.from_numpy(numpy.stack(found))

    peers: dict[str, Function] = {
        "fpsample": functools.partial(each_cloud, "fps_sampling"),
        "fpsample's tree": functools.partial(each_cloud, "bucket_fps_kdline_sampling", h=6),
    }
    return Problem([torch.randn(clouds, points, 3)], [count], peers)


@functools.cache
def _soft_dtw_in_numba() -> Function:
    import numba

    @numba.njit(parallel=True)
    def distances(cost: Any, gamma: numpy.float32) -> Any:
        found = numpy.empty(len(cost), numpy.float32)
        for b in numba.prange(len(cost)):
            cells = numpy.full(cost.shape[2] + 1, numpy.inf, numpy.float32)
            for i in range(cost.shape[1]):
                between = numpy.float32(0 if i == 0 else numpy.inf)
                for j in range(cost.shape[2]):
                    above, left = cells[j + 1], cells[j]
                    least = min(above, left, between)
                    total = math.exp((least - above) / gamma) + math.exp((least - left) / gamma)
                    total += math.exp((least - between) / gamma)
                    between, cells[j + 1] = above, cost[b, i, j] + least - gamma * math.log(total)
            found[b] = cells[-1]
        return found

    def on_tensors(cost: Tensor) -> Tensor:
        numba.set_num_threads(torch.get_num_threads())
        return torch.from_numpy(distances(cost.float().numpy(), numpy.float32(1)))

    return on_tensors


def soft_dtw(sizes: Sizes) -> Problem:
    rows, columns = sizes.between(20, 500), sizes.between(20, 500)
    batch = math.ceil(sizes.work(2e5, 2e6) / (rows * columns))
    peers: dict[str, Function] = {"Numba": lambda cost: _soft_dtw_in_numba()(cost)}
    return Problem([torch.rand(batch, rows, columns)], [1.0], peers)


def nms(sizes: Sizes) -> Problem:
    """As from a detector, the boxes crowd round some objects."""
    count, threshold = sizes.between(200, 10_000), sizes.choice([0.3, 0.5, 0.7])
    objects = torch.rand(math.ceil(count / sizes.between(2, 100)), 4)
    objects = objects * torch.tensor([800, 800, 100, 100]) + 30
    own = objects[torch.randint(len(objects), (count,))] + torch.randn(count, 4) * 6
    boxes = torch.cat([own[:, :2], own[:, :2] + own[:, 2:]], 1)
    # To float32, as an attribute is. In bfloat16 some overlaps are exactly the threshold.
    rounded = torch.tensor(threshold).item()

    def by_torchvision(boxes: Tensor, scores: Tensor) -> Tensor:
        import torchvision

        return torchvision.ops.nms(boxes.float(), scores.float(), rounded)

    return Problem([boxes, torch.rand(count)], [threshold], {"torchvision": by_torchvision})


def _rows(sizes: Sizes) -> tuple[int, int]:
    width = sizes.between(64, 8192)
    return math.ceil(sizes.work(3e5, 8e6) / width), width


def dropout_add_norm(sizes: Sizes) -> Problem:
    shape = _rows(sizes)

    def formula(x: Tensor, residual: Tensor, weight: Tensor, seed: Tensor) -> Tensor:
        return functional.rms_norm(functional.dropout(x, 0.1) + residual, shape[1:], weight, 1e-6)

    inputs = [torch.randn(shape), torch.randn(shape), torch.randn(shape[1]), torch.tensor(7)]
    return Problem(inputs, [0.1], {"eager": formula, "compiled": compiled(formula)})


def quantise_rows(sizes: Sizes) -> Problem:
    def formula(x: Tensor) -> tuple[Tensor, Tensor]:
        scale = x.abs().amax(-1, keepdim=True).float() / 448
        return (x / scale).to(torch.float8_e4m3fn), scale

    peers = {"eager": formula, "compiled": compiled(formula)}
    return Problem([torch.randn(_rows(sizes))], [], peers)


TRAINED = scatter_max, knn, dropout_add_norm
GALLERY = scatter_max, knn, farthest_points, soft_dtw, nms, dropout_add_norm, quantise_rows
