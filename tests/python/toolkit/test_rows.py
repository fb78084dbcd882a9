"""`row` kernels, against the same formulas in float64."""

import math

import pytest
import torch
from places import built
from support import FLOATS, same_bits

import oneop

# Empty, within a pack, around a warp's and a block's share, and longer than a CPU sum's span.
LENGTHS = (0, 1, 7, 8, 33, 256, 1023, 1024, 2056, 20011)


@pytest.fixture(scope="module")
def rows():
    return oneop.load(built("rows"))


@pytest.fixture(scope="module")
def rms_norm():
    return oneop.load(built("rms_norm")).rms_norm


def views(x):
    """The same values: dense, misaligned, with gaps, and with the axes in another order."""
    shifted = x.new_empty(x.numel() + 1)[1:].view(x.shape)
    spaced = x.new_empty(*x.shape, 2)[..., 0]
    return x, shifted.copy_(x), spaced.copy_(x), x.transpose(0, 1).contiguous().transpose(0, 1)


def close(got, expected, steps=4):
    limit = steps * torch.finfo(got.dtype).eps * max([0, *expected.abs().flatten().tolist()])
    torch.testing.assert_close(got.double(), expected, atol=limit, rtol=0)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("length", LENGTHS)
def test_reductions_loops_and_computed_columns(rows, device, dtype, length):
    x, shift = torch.randn(2, 5, length).to(dtype), torch.randn(5, length).to(dtype)
    for view in views(x):
        close(rows.softmax(view), x.double().softmax(-1), steps=16)
        mirrored, least = rows.mirror(view, shift)
        assert torch.equal(mirrored, (x + shift).flip(-1))
        assert torch.equal(least, x.amin(-1) if length else torch.full_like(least, math.inf))
    assert torch.equal(rows.mirror(x)[0], x.flip(-1))


def test_nan_passes_through_a_minimum(rows, device):
    x = torch.randn(1, 100, 100)
    x[0].fill_diagonal_(math.nan)
    assert rows.mirror(x)[1].isnan().all()


@pytest.mark.parametrize("dtype", FLOATS[:3])
@pytest.mark.parametrize("shape", [(0, 2, 8), (3, 5, 33), (7, 900, 72), (2, 300, 2056)])
def test_rms_norm_and_its_sum_over_rows(rms_norm, device, dtype, shape):
    x, upstream = torch.randn(2, *shape).to(dtype)
    weight = torch.rand(shape[-1])
    exact = [x.double().requires_grad_(), weight.double().requires_grad_()]
    y = torch.nn.functional.rms_norm(exact[0], shape[-1:], exact[1], 1e-6)
    expected = (y, *torch.autograd.grad(y, exact, upstream.double()))
    for view in views(x):
        leaves = [view.detach().requires_grad_(), weight.detach().requires_grad_()]
        y = rms_norm(*leaves)
        for got, value in zip(
            (y, *torch.autograd.grad(y, leaves, upstream)), expected, strict=True
        ):
            close(got, value.detach(), steps=16)


def test_the_bits_depend_on_neither_threads_nor_strides(rms_norm, threads):
    x, weight = torch.randn(9, 70, 515), torch.rand(515, requires_grad=True)
    results = []
    for count, view in enumerate(views(x), 1):
        threads(count)
        y = rms_norm(view, weight)
        results.append((y, *torch.autograd.grad(y, weight, x)))
    assert all(all(map(same_bits, results[0], other)) for other in results)


def test_an_output_that_starts_filled(device):
    x = torch.randn(50, 70).bfloat16()
    expected = torch.where(x == x.amax(-1, keepdim=True), x, -3)
    assert torch.equal(oneop.load(built("rows")).peaks(x), expected)
