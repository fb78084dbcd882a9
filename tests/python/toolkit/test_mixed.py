"""Where precisions, dtypes, lengths or memory meet in one call."""

import numpy
import pytest
import torch
from places import built

import oneop


@pytest.fixture(scope="module")
def mixed():
    return oneop.load(built("mixed"))


def value_and_slope(function, x):
    x = x.detach().requires_grad_()
    y = function(x)
    return y.detach(), torch.autograd.grad(y.sum(), x)[0]


@pytest.mark.parametrize(
    ("name", "formula", "points"),
    [
        ("surprise", lambda x: -(1 - x.clamp(1e-12, 1 - 1e-12)).log(), [0.25, 1, 2]),
        ("soft", lambda x: 0.5 * (1 + (2 * x).exp()).log(), [-3, 0, 50, 300]),
        ("root", lambda x: x.relu().sqrt(), [-1, 0, 4]),
        ("arc", lambda x: (1 - x * x).relu().sqrt(), [-1, 0.5, 1, 2]),
    ],
)
def test_constants_and_bounds_are_the_same_in_both_passes(mixed, name, formula, points):
    x = torch.tensor(points, dtype=torch.float32).repeat(20)  # to fill whole vectors
    expected = [tensor.float() for tensor in value_and_slope(formula, x.double())]
    torch.testing.assert_close(value_and_slope(getattr(mixed, name), x), expected)


@pytest.mark.parametrize("counted", [torch.uint8, torch.int32, torch.int64])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_an_integer_input_and_an_appended_attribute(mixed, device, dtype, counted):
    x = torch.randint(-4, 5, (3, 70)).to(dtype) / 2
    for count in (torch.randint(20, (3, 70)), torch.randint(20, (3, 1))):
        count = count.to(counted)
        y, slope = value_and_slope(lambda x: mixed.times(x, count, 3), x)  # noqa: B023
        assert torch.equal(y, x * count * 3)
        assert torch.equal(slope, (count * 3).to(dtype).expand_as(x))


def test_float64_is_computed_in_float64(mixed, device):
    x = torch.tensor([1700000000.25, 1e100], dtype=torch.float64)
    assert torch.equal(mixed.next(x), x + 1)
    y, slope = value_and_slope(lambda w: mixed.blend(torch.zeros(2), w), x)
    assert torch.equal(y, x * x)
    assert torch.equal(slope, 2 * x)
    with pytest.raises(oneop.ArgumentError, match=r"narrow_blend: y: .*Types lack double"):
        mixed.narrow_blend(torch.zeros(2), x)


def test_a_row_of_one_is_broadcast_and_a_short_one_refused(mixed, device):
    x, weight = torch.randn(2, 5, 70)
    for part in (weight[0, :1], weight[:, :1], weight[0]):
        assert torch.equal(mixed.weigh(x, part), x * part)
    with pytest.raises(oneop.ArgumentError, match=r"mixed::weigh: weight: .* 70 like x"):
        mixed.weigh(x, weight[:, :69])
    with pytest.raises(oneop.ArgumentError, match=r"mixed::weigh: weight: .*leading axes"):
        mixed.weigh(x, weight[:2])


@pytest.mark.parametrize(("host", "arange"), [("torch", torch.arange), ("numpy", numpy.arange)])
def test_mutated_views_may_interleave_but_not_overlap(host, arange):
    swap, x = oneop.load(built("mixed"), host).swap, arange(8.0)
    swap(x[::2], x[1::2])
    assert x.tolist() == [1, 0, 3, 2, 5, 4, 7, 6]
    for a, b in ((x[:6:2], x[2::2]), (x[::3], x[1:4])):
        with pytest.raises(oneop.ArgumentError, match="b: expected memory apart from a's"):
            swap(a, b)
    assert x.tolist() == [1, 0, 3, 2, 5, 4, 7, 6]


def test_numpy_never_changes_a_converted_copy():
    with pytest.raises(oneop.ArgumentError, match=r"mixed::swap: a: .*int64"):
        oneop.load(built("mixed"), "numpy").swap(numpy.zeros(3, "q"), numpy.ones(3))


@pytest.mark.parametrize("compiled", [False, True])
def test_overlap_is_refused_where_the_kernel_gets_copies(mixed, compiled):
    def model(x, start):
        y = x * 1
        mixed.swap(y[:3], y[start : start + 3])
        return y

    torch.compiler.reset()
    run = torch.compile(model, backend="aot_eager") if compiled else model
    x = torch.arange(6.0, requires_grad=True)
    with pytest.raises(Exception, match="b: expected memory apart from a's"):
        run(x, 2)
    assert model(x, 3).tolist() == [3, 4, 5, 0, 1, 2]


def test_a_reference_computes_half_types_in_float32():
    square_plus = oneop.load(built("template")).square_plus
    x = torch.tensor(300.0, dtype=torch.float16, requires_grad=True)  # whose square overflows
    assert torch.autograd.grad(square_plus(x), x, create_graph=True)[0] == 1
    slope, value = torch.func.grad_and_value(square_plus)(x.detach())
    assert (slope, value, value.dtype) == (1, 300, torch.float16)
