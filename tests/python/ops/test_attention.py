"""deformable_attention, beside the same sums by grid_sample in float64."""

import pytest
import torch
from support import FLOATS, Call, reference, run_onnx, same_bits
from torch.nn import functional

import oneop
from oneop import ops

pytestmark = pytest.mark.usefixtures("device")


def by_grid_sample(value, sizes, locations, weights):
    value, locations, weights = (x.double() for x in (value, locations, weights))
    batch, _, heads, channels = value.shape
    total, start = 0, 0
    for level, (height, width) in enumerate(sizes.tolist()):
        image = value[:, start : start + height * width].permute(0, 2, 3, 1)
        image = image.reshape(batch * heads, channels, height, width)
        grid = locations[:, :, :, level].transpose(1, 2).flatten(0, 1) * 2 - 1
        samples = functional.grid_sample(image, grid, align_corners=False)
        total = total + (
            samples * weights[:, :, :, level].transpose(1, 2).flatten(0, 1)[:, None]
        ).sum(3)
        start += height * width
    return total.reshape(batch, heads * channels, -1).transpose(1, 2)


def arguments(channels=32, sizes=((7, 5), (3, 4), (1, 2)), queries=9):
    points = (2, queries, 3, len(sizes), 4)
    value = torch.randn(2, sum(h * w for h, w in sizes), 3, channels)
    return [value, torch.tensor(sizes), torch.rand(*points, 2) * 1.4 - 0.2, torch.rand(points)]


def test_a_square_by_hand():
    value = torch.tensor([1.0, 2, 3, 4]).view(1, 4, 1, 1)
    locations = torch.tensor([0.5, 0.25, 0]).view(1, 3, 1, 1, 1, 1).expand(1, 3, 1, 1, 1, 2)
    y = ops.deformable_attention(
        value, torch.tensor([[2, 2]]), locations, torch.ones(1, 3, 1, 1, 1)
    )
    assert y.flatten().tolist() == [2.5, 1, 0.25]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("channels", [1, 16, 32, 45, 64])
def test_values_and_gradients(dtype, channels):
    value, sizes, locations, weights = arguments(channels)
    precise = torch.promote_types(dtype, torch.float32)
    leaves = [
        x.requires_grad_() for x in (value.to(dtype), locations.to(precise), weights.to(dtype))
    ]
    y, exact = (
        f(leaves[0], sizes.int(), *leaves[1:]) for f in (ops.deformable_attention, by_grid_sample)
    )
    upstream = torch.randn_like(y)
    got = y, *torch.autograd.grad(y, leaves, upstream)
    expected = exact.to(dtype), *torch.autograd.grad(exact, leaves, upstream.double())
    for a, b in zip(got, expected, strict=True):
        limit = torch.finfo(a.dtype).eps * (1 if a.itemsize == 2 else 30) * b.abs().max().item()
        torch.testing.assert_close(a, b, rtol=0, atol=limit)


@pytest.mark.parametrize("bad", [torch.inf, -torch.inf, 1e30])
def test_a_location_that_is_nowhere_adds_nothing(bad):
    value, sizes, locations, weights = arguments()
    without = weights.clone()
    without[:, :, :, 1, 2] = 0
    expected = ops.deformable_attention(value, sizes, locations, without)
    locations[:, :, :, 1, 2, 0] = bad
    y = ops.deformable_attention(value, sizes, locations.requires_grad_(), weights.requires_grad_())
    assert torch.equal(y, expected)
    for gradient in torch.autograd.grad(y.sum(), (locations, weights)):
        assert gradient.isfinite().all()
        assert not gradient[:, :, :, 1, 2].any()


@pytest.mark.parametrize("by_reference", [False, True])
@pytest.mark.parametrize("poisoned", ["x", "y", "a weight outside"])
def test_nan_reaches_its_own_head_and_no_other(poisoned, by_reference):
    value, sizes, locations, weights = arguments()
    point = 1, 4, 2, 1, 3
    locations[(*point, int(poisoned == "y"))] = torch.nan if poisoned in "xy" else 5
    weights[point] = weights[point] if poisoned in "xy" else torch.nan
    inputs = value, sizes, locations.requires_grad_(), weights.requires_grad_()
    y = (
        reference("deformable_attention", *inputs)
        if by_reference
        else ops.deformable_attention(*inputs)
    )
    expected = torch.zeros_like(y, dtype=torch.bool)
    expected[1, 4, 64:] = True
    assert torch.equal(y.isnan(), expected)
    if poisoned in "xy":
        for gradient in torch.autograd.grad(y.sum(), inputs[2:]):
            assert gradient[point].isnan().all()
            assert gradient.isnan().sum() == gradient[point].numel()


@pytest.mark.parametrize("level", [(-1, -2), (1, 3), (2**32, 2**32), (2**62, 4)])
def test_sizes_that_do_not_fit_are_never_followed(device, level):
    value, sizes, locations, weights = arguments()
    sizes[2] = torch.tensor(level)
    if device == "cpu":
        with pytest.raises(oneop.ArgumentError, match="spatial_shapes: expected sizes from 0"):
            ops.deformable_attention(value, sizes, locations, weights)
    else:
        expected = by_grid_sample(value, sizes[:2], locations, weights).float()
        torch.testing.assert_close(
            ops.deformable_attention(value, sizes, locations, weights), expected
        )


def test_the_cpus_gradients_have_the_same_bits_on_any_number_of_threads(threads):
    inputs = [x.cpu().requires_grad_(x.is_floating_point()) for x in arguments(queries=900)]
    found = []
    for count in (1, 2, 7):
        threads(count)
        found.append(torch.autograd.grad(ops.deformable_attention(*inputs).sum(), inputs[0])[0])
    assert all(same_bits(gradient, found[0]) for gradient in found)


@pytest.mark.parametrize("portable", [False, True])
def test_one_file_serves_other_levels(tmp_path, portable):
    dynamic = torch.export.Dim.DYNAMIC
    shapes = (({1: dynamic}, None, {1: dynamic}, {1: dynamic}),)
    model, path = Call(ops.deformable_attention), tmp_path / "m.onnx"
    oneop.onnx.export(model, tuple(arguments()), path, portable=portable, dynamic_shapes=shapes)
    inputs = arguments(sizes=((2, 11), (6, 6), (4, 1)), queries=4)
    expected = by_grid_sample(*inputs).float().cpu()
    torch.testing.assert_close(run_onnx(path, *inputs)[0].cpu(), expected)
