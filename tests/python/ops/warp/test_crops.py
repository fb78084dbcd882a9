"""perspective_transform and warp_crops."""

import math
from fractions import Fraction

import numpy as np
import oracle
import pytest
import torch
from support import PIXELS, noise, reference

from oneop.ops import perspective_transform, warp_crops

BOX = [[0.0, 0], [31, 0], [31, 7], [0, 7]]


@pytest.fixture(params=["kernel", "reference"])
def solve(request, device):
    return (
        perspective_transform
        if request.param == "kernel"
        else lambda *inputs: reference("perspective_transform", *inputs)
    )


def exact_homography(source, destination):
    """Gauss-Jordan in rationals, scaled so that w is 1 at the source's mean."""
    source, destination = (
        [list(map(Fraction, point)) for point in points.tolist()]
        for points in (source, destination)
    )
    rows = [[0] * 6 + [sum(p[0] for p in source) / 4, sum(p[1] for p in source) / 4, 1, 1]]
    for (x, y), (u, v) in zip(source, destination, strict=True):
        rows += [
            [x, y, 1, 0, 0, 0, -u * x, -u * y, -u, 0],
            [0, 0, 0, x, y, 1, -v * x, -v * y, -v, 0],
        ]
    for i in range(9):
        rows[i:] = sorted(rows[i:], key=lambda row, i=i: row[i] == 0)
        pivot = [Fraction(entry) / rows[i][i] for entry in rows[i]]
        rows = [
            pivot if k == i else [a - row[i] * b for a, b in zip(row, pivot, strict=True)]
            for k, row in enumerate(rows)
        ]
    return np.array([float(row[9]) for row in rows]).reshape(3, 3)


def test_solver_agrees_with_opencv(solve):
    cv2 = pytest.importorskip("cv2")
    source, destination = (torch.tensor(BOX) * 9 + torch.randn(200, 4, 2) * 8 for _ in range(2))
    found = solve(source.double(), destination.double()).cpu().numpy()
    for got, a, b in zip(found, source.cpu().numpy(), destination.cpu().numpy(), strict=True):
        # OpenCV multiplies the coordinates in float32, so compare where the points land.
        landed = [
            cv2.perspectiveTransform(a[None].astype(float), tensor)
            for tensor in (got, cv2.getPerspectiveTransform(a, b))
        ]
        np.testing.assert_allclose(landed[0][0], b, atol=1e-9)
        np.testing.assert_allclose(*landed, atol=2e-3)


def test_tiny_distant_quads_are_exact_to_rounding(solve):
    box = torch.tensor(BOX).double()
    for _ in range(20):
        source = (box + torch.randn(4, 2)) * 1e-4 + torch.tensor([3e5, -7e5])
        np.testing.assert_allclose(
            solve(source, box).cpu(), exact_homography(source, box), rtol=1e-11
        )


def test_last_entry_may_be_zero(solve):
    source = torch.tensor([[2.0, 4], [6, 4], [0, 8], [8, 8]])
    matrix = solve(source, torch.tensor([[0.0, 0], [8, 0], [0, 8], [8, 8]]))
    torch.testing.assert_close(matrix * 6, torch.tensor([[8.0, 4, -32], [0, 16, -64], [0, 1, 0]]))


def test_the_mean_may_lie_on_the_horizon(solve):
    source = torch.tensor([[-1.0, -1], [1, -1], [1, 1], [-1, 1]])
    destination = torch.stack([source[:, 0] / source[:, 1], 1 / source[:, 1]], 1)
    points = torch.nn.functional.pad(source, (0, 1), value=1) @ solve(source, destination).T
    torch.testing.assert_close(points[:, :2] / points[:, 2:], destination)


def test_a_degenerate_quad_affects_only_its_own_crop(solve):
    box = torch.tensor(BOX)
    quads = (box + 2).repeat(5, 1, 1)
    quads[1, 2], quads[2], quads[3, 0, 0] = quads[1, 1], torch.arange(4.0)[:, None], math.nan
    matrices = solve(quads.requires_grad_(), box)
    assert not matrices[1:4].any()
    image = noise((1, 3, 12, 40))
    crops = warp_crops(image, matrices, torch.zeros(5, dtype=torch.int32), (8, 32), border_value=5)
    torch.testing.assert_close(crops[[0, 4]], image[..., 2:10, 2:34].expand(2, -1, -1, -1))
    assert (crops[1:4] == 5).all()
    crops.sum().backward()
    assert quads.grad.isfinite().all()
    assert not quads.grad[1:4].any()


@pytest.mark.parametrize("dtype", PIXELS)
@pytest.mark.parametrize("interpolation", oracle.INTERPOLATIONS)
@pytest.mark.parametrize(
    ("layout", "channels"), [("nhwc", 3), ("nhwc", 4), ("nchw", 3), ("nchw", 70)]
)
def test_crops_against_the_model(device, dtype, interpolation, layout, channels):
    rng, size = np.random.default_rng(channels), (11, 37)
    images = noise((2, channels, 40, 60), dtype)
    scale = 1 if dtype.is_floating_point else torch.iinfo(dtype).max
    matrices = np.stack([oracle.random_matrix(rng, (40, 60), size) for _ in range(5)])
    index = [1, 0, -1, 2, 1]
    mean, std = rng.uniform(0.3, 0.6, (2, channels, 1, 1)) * scale
    border = rng.integers(0, 2, channels) * min(scale, 200)
    given = images.permute(0, 2, 3, 1).contiguous() if layout == "nhwc" else images
    for reverse, result_dtype, limit in (
        (False, "float32", 2e-3),
        (True, "float16", 4e-3),
        (True, "bfloat16", 2e-2),
    ):
        crops = warp_crops(
            given,
            matrices,
            torch.tensor(index),
            size,
            interpolation,
            border_value=border,
            layout=layout,
            mean=mean.ravel(),
            std=std.ravel(),
            reverse_channels=reverse,
            dtype=result_dtype,
        )
        assert crops.dtype == getattr(torch, result_dtype)
        assert crops.is_contiguous()
        for crop, matrix, i in zip(crops.cpu().double().numpy(), matrices, index, strict=True):
            samples = np.broadcast_to(border[:, None, None], crop.shape)
            if i in (0, 1):
                samples = oracle.warp(
                    images[i].cpu().double(), matrix, size, interpolation, border_value=border
                )
            errors = np.abs(crop - (samples[:: -1 if reverse else 1] - mean) / std)
            assert errors[:, ~oracle.near_ties(matrix, size)].max() < limit


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("scale", [1.75, 3.25])
def test_bytes_on_the_first_column_never_touch_the_border(scale, layout, device):
    """Column 0 reads exactly x = 0, which a float far from its tile's origin can fall short of."""
    images = torch.zeros((1, 3, 40, 900) if layout == "nchw" else (1, 40, 900, 3)).byte()
    matrices = torch.tensor([[[scale, 0, 0], [0, 1, 0], [2**-12, 2**-9, 1]]])
    index = torch.zeros(1, dtype=torch.int64)
    options = {"border_value": 255, "inverse": True, "layout": layout}
    assert not warp_crops(images, matrices, index, (32, 256), **options).any()


def test_quads_of_mixed_types(solve):
    source, destination = torch.tensor(BOX) + torch.rand(4, 2), torch.tensor(BOX) * 2
    expected = exact_homography(source, destination)
    for pair in ((source, destination.double()), (source.double(), destination)):
        assert solve(*pair).dtype == pair[0].dtype
        np.testing.assert_allclose(solve(*pair).cpu(), expected, rtol=1e-6, atol=1e-7)


def test_padding_is_not_normalised(device):
    inputs = torch.full((1, 1, 9, 9), 5.0), torch.eye(3)[None], torch.tensor([0])
    got = warp_crops(*inputs, (2, 4), mean=1, std=2, valid_size=torch.tensor([[1, 2]]))
    assert got.tolist() == [[[[2, 2, 0, 0], [0, 0, 0, 0]]]]


@pytest.mark.parametrize("size", [(40, 300), (70, 2)], ids=["wide", "narrow"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_valid_size_masks_values_and_gradients(size, dtype, device):
    valid = torch.tensor([[33, 270], [0, 9], [-4, 2**31 - 1], [99, 1], [5, 999]], dtype=torch.int32)
    images = torch.rand(2, 3, 50, 90, dtype=dtype, requires_grad=True)
    matrices = (torch.eye(2, 3) * 1.7 + torch.rand(5, 2, 3) * 0.1).requires_grad_()
    index = torch.tensor([0, 1, 1, 0, 1])
    y, x = torch.arange(size[0])[:, None], torch.arange(size[1])
    inside = ((y < valid[:, :1, None]) & (x < valid[:, 1:, None]))[:, None]
    # Cubic, whose slope does not jump where a rounded position crosses a pixel.
    options = {"interpolation": "cubic", "border": "reflect", "mean": [0.5], "std": [2.0]}
    got = warp_crops(
        images, matrices, index, size, **options, valid_size=valid.T.contiguous().T, pad_value=-7
    )
    square = torch.cat([matrices, torch.tensor([[[0.0, 0, 1]]] * 5)], 1)
    whole = reference("warp_crops", images, square, index, None, size=size, **options)
    expected = torch.where(inside, whole, -7)
    torch.testing.assert_close(got, expected, atol=1e-3, rtol=0)
    upstream = torch.where(inside, torch.rand_like(got), torch.nan)
    pairs = (torch.autograd.grad(each, (images, matrices), upstream) for each in (got, expected))
    for ours, theirs in zip(*pairs, strict=True):
        torch.testing.assert_close(ours, theirs, atol=2e-3 * theirs.abs().max().item(), rtol=0)
