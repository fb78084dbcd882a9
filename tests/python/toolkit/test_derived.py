"""op.differentiable(), against PyTorch's gradient of the same formula in float64."""

import random

import pytest
import torch
from places import built
from support import FLOATS, same_bits
from torch.nn import functional

import oneop


@pytest.fixture(scope="module")
def derived():
    return oneop.load(built("derived"))


FORMULAS = {
    "exponentials": lambda a, b: a.exp() * b.exp2() + (a * b).expm1() - a.tanh() * b.erf(),
    "logarithms": lambda a, b: a.log() * b.log2() + (a * b).log1p() + a.sqrt() * b.rsqrt(),
    "angles": lambda a, b: a.sin() * b.cos() + a.atan2(b) + a.sigmoid() / functional.softplus(b),
    "power": torch.pow,
    "pieces": lambda a, b: (
        ((a * b + 2) * (b > -1) + a.abs() * b.floor() - a.ceil())
        * (a.clamp(-1, 1) + b.relu() + a.minimum(b))
    ),
}


def guarded(x, scale, shift, gain=2.0, negate=False):
    positive = torch.where(x > 0, x, 1)
    y = torch.where(x > 0, positive.log(), x) * scale * gain
    y = y + torch.where(x > 0, positive.sqrt(), 0) + shift * shift
    return -y if negate else y


def gradients(function, inputs, upstream, wanted=None, **attributes):
    leaves = [x.detach().requires_grad_(not wanted or i in wanted) for i, x in enumerate(inputs)]
    varied = [x for x in leaves if x.requires_grad]
    return torch.autograd.grad(function(*leaves, **attributes), varied, upstream)


def expect_close(ours, plain, inputs, upstream, **options):
    """Each share of a sum is rounded to the dtype, so the bound follows the shares' sizes."""
    found = gradients(ours, inputs, upstream, **options)
    wide = [x.double().expand(upstream.shape) for x in inputs]
    for gradient, shares in zip(
        found, gradients(plain, wide, upstream.double(), **options), strict=True
    ):
        assert gradient.dtype == inputs[0].dtype
        unit = torch.finfo(gradient.dtype).eps * (1 if gradient.itemsize == 2 else 64)
        bound = unit * (shares.abs() + 1).sum_to_size(gradient.shape)
        assert ((gradient - shares.sum_to_size(gradient.shape)).abs() <= bound).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", FORMULAS)
def test_each_function(derived, name, dtype):
    low = 0.1 if name in ("logarithms", "power") else -2
    a, b, upstream = torch.empty(3, 1000, dtype=dtype).uniform_(low, 2)
    expect_close(getattr(derived, name), FORMULAS[name], (a, b), upstream)


def random_view(shape, dtype, rng):
    """With some axes broadcast or missing, and the rest in any order in memory."""
    shape = [extent if rng.random() < 0.6 else 1 for extent in shape][rng.choice([0, 0, 1]) :]
    order = rng.sample(range(len(shape)), len(shape))
    return torch.empty_permuted(shape, order, dtype=dtype).normal_()


@pytest.mark.parametrize("dtype", FLOATS)
def test_broadcasting_attributes_and_unwanted_gradients(derived, dtype):
    rng = random.Random(0)
    for _ in range(150):
        shape = [rng.choice([1, 2, 3, 7, 33, 70]) for _ in range(rng.randint(0, 3))]
        shape.insert(
            rng.randint(0, len(shape)), rng.choice([0, 1, 2, 5, 1100 if len(shape) < 3 else 4])
        )
        inputs = [random_view(shape, dtype, rng) for _ in range(3)]
        inputs[0] = inputs[0].masked_fill(inputs[0].abs() < 0.1, -1)  # float16 would overflow
        upstream = torch.randn(torch.broadcast_shapes(*(x.shape for x in inputs))).to(dtype) / 8
        wanted = rng.sample(range(3), rng.randint(1, 3))
        options = {"wanted": wanted, "gain": 0.5, "negate": rng.random() < 0.5}
        expect_close(derived.guarded, guarded, inputs, upstream, **options)


def test_an_unwanted_gradient_is_not_made(derived):
    x = torch.ones(4, 5)
    found = torch.ops.derived.guarded_backward(x, x, x[0], x, wanted=0b010)
    assert [gradient.shape for gradient in found] == [(0,), (5,), (0,)]


def test_what_does_not_count_makes_no_nan(derived):
    x, one = torch.tensor([-2.0, 0, 4]), torch.ones(3)
    assert gradients(derived.guarded, (x - (x == 0) * one, one, one), one, [0])[0].tolist() == [
        2,
        2,
        0.75,
    ]
    assert gradients(derived.power, (x, 2 * one), one, [0])[0].tolist() == [-4, 0, 8]
    assert gradients(derived.power, (x, 0 * one), one, [0])[0].tolist() == [0, 0, 0]
    assert gradients(derived.power, (x.abs(), 2 * one), one, [1])[0][1] == 0


def test_sums_ignore_the_thread_count(derived, threads):
    inputs = torch.randn(40, 30, 500), torch.randn(30, 1), torch.randn(())
    runs = []
    for count in (1, 3):
        threads(count)
        runs.append(gradients(derived.guarded, inputs, inputs[0]))
    assert all(map(same_bits, *runs))


def test_it_trains_compiled_and_a_second_order_asks_for_a_reference(derived):
    inputs, upstream = (torch.randn(6, 9), torch.randn(9), torch.randn(6, 1)), torch.randn(6, 9)
    expect_close(torch.compile(derived.guarded, fullgraph=True), guarded, inputs, upstream)
    x = inputs[0].requires_grad_()
    (first,) = torch.autograd.grad(derived.guarded(*inputs).sum(), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="needs a reference"):
        first.sum().backward()
