"""The gallery's operators that select, sort, draw and quantise, beside oracles that owe nothing to
its references. `oneop check` tries their empty inputs, NaN and indices out of range."""

import math
import random

import derivatives
import philox
import pytest
import torch
import torchvision
from places import built
from support import Call, run_onnx
from torch.nn import functional

import oneop
from oneop._hosts.openvino.bridge import own_core
from oneop._hosts.torch.mutation import as_tuple


def scatter_max(size):
    edges, features, nodes = size(3000), size(100), size(200)

    def oracle(x, index):
        """The last row stands for none."""
        padded = functional.pad(x, (0, 0, 0, 1))
        members = [[*(index == node).nonzero()[:, 0].tolist()] or [edges] for node in range(nodes)]
        source = torch.stack([torch.tensor(rows)[padded[rows].argmax(0)] for rows in members])
        return padded.gather(0, source), torch.where(source == edges, -1, source)

    x, index = torch.randint(-9, 9, (edges, features)), torch.randint(-1, nodes + 1, (edges,))
    return [x.double(), index], [nodes], oracle


def knn(size):
    clouds, k = size(3), size(40)

    def oracle(a, b):
        distance, index = torch.cdist(a, b).topk(k, largest=False)
        return distance.square(), index

    inputs = [torch.randn(clouds, count, 3).double() for count in (size(50), k - 1 + size(900))]
    return inputs, [k], oracle


def farthest_points(size):
    count = size(30)

    def sample(cloud):
        chosen = [0]
        while len(chosen) < count:
            chosen.append(torch.cdist(cloud, cloud[chosen]).amin(1).argmax().item())
        return chosen

    points = torch.randn(size(3), count - 1 + size(2000), 3).double()
    return [points], [count], lambda points: torch.tensor(list(map(sample, points)))


def soft_dtw(size):
    def distance(cost):
        """With gamma 1/2, it is -log(total) / 2, where each path adds exp(-2 * its cost)."""
        totals = {(-1, -1): 1}
        for i, row in enumerate(cost):
            for j, own in enumerate(row):
                before = (i - 1, j), (i, j - 1), (i - 1, j - 1)
                totals[i, j] = math.exp(-2 * own) * sum(totals.get(cell, 0) for cell in before)
        return -math.log(totals[i, j]) / 2

    cost = torch.rand(size(4), size(80), size(80)).double()
    return [cost], [0.5], lambda cost: cost.new_tensor(list(map(distance, cost.tolist())))


def nms(size):
    count, threshold = size(3000), (size(8) - 1) / 8
    corners = torch.rand(count, 2).double() * size(1000)
    boxes = torch.cat([corners, corners + torch.rand(count, 2) * 30], 1)
    scores = torch.randint(50, (count,)).double()  # with ties
    return [boxes, scores], [threshold], lambda *own: torchvision.ops.nms(*own, threshold)


def dropout_add_norm(size):
    shape = size(3), size(5), size(300)

    def oracle(x, residual, weight, seed):
        kept = torch.tensor(philox.uniform(seed.item(), x.numel())).view(x.shape) >= 0.25
        return functional.rms_norm(x * kept / 0.75 + residual, x.shape[-1:], weight, 1e-6)

    inputs = [torch.randn(own).double() for own in (shape, shape, shape[-1:])]
    return [*inputs, torch.tensor(size(2**30))], [0.25], oracle


def quantise_rows(size):
    codes = torch.arange(127).byte().view(torch.float8_e4m3fn).double()

    def oracle(x):
        scale = x.abs().amax(-1, keepdim=True) / 448
        nearest = ((x / scale).abs()[..., None] - codes).abs().argmin(-1)
        return codes[nearest].copysign(x), scale

    return [torch.randn(size(9), size(500)).double()], [], oracle


PROBLEMS = [scatter_max, knn, farthest_points, soft_dtw, nms, dropout_add_norm, quantise_rows]


def calls(problem, count):
    function, generator = getattr(oneop.load(built("gallery")), problem.__name__), random.Random(0)
    for _ in range(count):
        inputs, attributes, oracle = problem(lambda most: round(most ** generator.random()))
        yield lambda *own, attributes=attributes: function(*own, *attributes), inputs, oracle


@pytest.mark.parametrize("problem", PROBLEMS)
def test_random_shapes_and_layouts(problem, threads):
    for function, inputs, oracle in calls(problem, 16):
        turned = [x.transpose(0, -1).contiguous().transpose(0, -1) for x in inputs]
        for count, given in ((1, inputs), (3, turned)):
            threads(count)
            derivatives.assert_agree(as_tuple(function(*given)), as_tuple(oracle(*inputs)), 1e-9)


@pytest.mark.parametrize("problem", [scatter_max, knn, dropout_add_norm])
def test_derived_gradients(problem):
    for function, inputs, oracle in calls(problem, 8):
        with torch.profiler.profile() as profile:
            found = derivatives.gradients(function, inputs)
        assert f"gallery::{problem.__name__}_backward" in {event.name for event in profile.events()}
        derivatives.assert_agree(found, derivatives.gradients(oracle, inputs), 1e-8)


def test_one_onnx_file_with_them_all_serves_other_sizes(tmp_path):
    gallery = oneop.load(built("gallery"))

    def model(x, index, points, boxes, seed):
        narrow, scale = gallery.quantise_rows(x)
        return (
            *gallery.scatter_max(x, index, x.shape[1] + 1),
            *gallery.knn(points, points * 2, 2),
            gallery.farthest_points(points, points.shape[1] // 2),
            gallery.soft_dtw(x[None]),
            gallery.nms(boxes, boxes[:, 0], 0.3),
            gallery.dropout_add_norm(x, x, x[0], seed),
            narrow.float() * scale,
        )

    def inputs(n):
        boxes = torch.rand(3 * n, 2, 2).cumsum(1).flatten(1)
        x, index = torch.randn(n, n + 3), torch.randint(n, (n,))
        return x, index, torch.randn(2, n + 4, 3), boxes, torch.tensor(n)

    path, free = tmp_path / "model.onnx", torch.export.Dim.DYNAMIC
    shapes = ({0: free, 1: free}, {0: free}, {1: free}, {0: free}, None)
    oneop.onnx.export(Call(model), inputs(5), path, dynamic_shapes=(shapes,))
    compiled = own_core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    for given in (inputs(2), inputs(50)):
        in_openvino = list(map(torch.tensor, compiled([x.numpy() for x in given]).to_tuple()))
        for found in (run_onnx(path, *given), in_openvino):
            torch.testing.assert_close(found, model(*given), rtol=0, atol=0)


def test_nms_at_ten_times_the_usual_size():
    count = 100_000
    corners = torch.randint(10, (count, 2)) * 10.0
    keep = oneop.load(built("gallery")).nms(
        torch.cat([corners, corners + 9], 1), torch.rand(count), 0.5
    )
    assert len(keep) == len(corners[keep].unique(dim=0)) == 100
