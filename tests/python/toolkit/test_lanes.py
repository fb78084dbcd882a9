"""Kernels with lanes and named axes: random shapes and layouts, threads, and refusals."""

import random

import pytest
import torch
from places import built
from support import python, reference, same_bits, uses_check

import oneop


@pytest.fixture(scope="module")
def lanes():
    return oneop.load(built("lanes"))


@pytest.fixture(scope="module")
def pools():
    return oneop.load(built("pools"))


def shuffled(x, generator):
    """The same values, with the axes in another order in memory, and perhaps with gaps."""
    order = generator.sample(range(x.ndim), x.ndim)
    stored = torch.stack([x.permute(order)] * generator.randint(1, 2), -1)[..., 0]
    return stored.permute([order.index(axis) for axis in range(x.ndim)])


def with_gradients(function, inputs, upstream):
    leaves = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
    y = function(*leaves)
    return y, *torch.autograd.grad(y, [x for x in leaves if x.requires_grad], upstream.to(y.dtype))


@uses_check
def test_every_column_of_the_check(check):
    assert {"eager", "gradient", "numpy", "jax", "onnxruntime"} <= set(check(built("lanes")))


@pytest.mark.parametrize("seed", range(24))
def test_sums_have_one_set_of_bits_in_any_layout_and_on_any_threads(lanes, threads, seed):
    generator = random.Random(seed)
    n, c, p = (round(high ** generator.random()) for high in (30, 200, 900))
    if seed % 2:
        name, dtype = "amplify", generator.choice([torch.bfloat16, torch.float32, torch.float64])
        inputs = [torch.randn(n, c, p).to(dtype), torch.randn(c, 1).to(dtype)]
    else:
        name, dtype = "take", generator.choice([torch.float16, torch.float32, torch.float64])
        inputs = [torch.randn(n, c).to(dtype), torch.randint(-2, c + 2, (n, p * 9)).int()]
    upstream = torch.randn(inputs[name == "take"].shape).to(dtype)
    threads(1)
    first = with_gradients(getattr(lanes, name), inputs, upstream)
    wide = [x.double() if x.is_floating_point() else x for x in inputs]
    exact = with_gradients(lambda *own: reference(f"lanes::{name}", *own), wide, upstream)
    for got, expected in zip(first, exact, strict=True):
        limit = torch.finfo(dtype).eps * (1 if dtype.itemsize == 2 else 50) * expected.abs().max()
        torch.testing.assert_close(got.double(), expected, atol=limit.item(), rtol=0)
    for count in (2, 5):
        threads(count)
        views = [shuffled(x, generator) for x in inputs]
        other = with_gradients(getattr(lanes, name), views, shuffled(upstream, generator))
        assert all(map(same_bits, first, other))


@pytest.mark.parametrize("seed", range(12))
def test_outputs_whose_lanes_lie_apart(lanes, threads, seed):
    generator = random.Random(seed)
    x = torch.randn([round(high ** generator.random()) for high in (5, 900, 150)]).half()
    threads(generator.randint(1, 4))
    y, z = lanes.spread(shuffled(x, generator))
    assert torch.equal(y, x.transpose(1, 2))
    assert torch.equal(z, torch.einsum("npc,k->cnkp", x.float(), torch.arange(3.0)))


@pytest.mark.parametrize(("edges", "size"), [(0, 3), (7, 3), (5000, 4), (5000, 900), (300, 5000)])
def test_a_scatter_with_no_batch_axis(lanes, device, threads, edges, size):
    x, index = torch.randint(-9, 9, (edges, 37)).float(), torch.randint(-1, size + 1, (edges,))
    for count in (1, 3):
        threads(count)
        found = lanes.scatter_rows(x, index, size)
        assert all(map(torch.equal, found, reference("lanes::scatter_rows", x, index, size=size)))


@pytest.mark.parametrize("name", ["slow_calls", "slow_rows", "slow_sum"])
def test_a_small_call_that_takes_long_uses_the_other_threads(pools, threads, name):
    threads(2)
    x = torch.ones(100, 1 if name == "slow_calls" else 50)
    found = getattr(pools, name)(x)
    if name == "slow_sum":
        found, total = found
        assert total.tolist() == [100] * 50
    assert len(found.unique()) == 2


@pytest.mark.parametrize(("nested", "cure"), [(True, "cannot nest"), (False, "team.sum")])
def test_a_misused_team_is_refused(pools, nested, cure):
    with pytest.raises(RuntimeError, match=f"pools::misused_team: .*{cure}"):
        pools.misused_team(torch.ones(2, 40), nested)


def test_an_unused_output_hides_its_infinite_slope(lanes):
    radius, angle = torch.tensor([2.0, torch.inf]), torch.full((2,), 0.5, requires_grad=True)
    (slope,) = torch.autograd.grad(lanes.polar(radius, angle)[1].sum(), angle)
    torch.testing.assert_close(slope, radius * angle.detach().cos())


@pytest.mark.parametrize(
    ("name", "shapes", "message"),
    [
        ("amplify", [(2, 3)], "x: expected shape [n, c, p], got [2, 3]"),
        (
            "amplify",
            [(2, 3, 4), (5, 1)],
            "gain: expected shape [c, 1], where c is 3 as in x, got [5, 1]",
        ),
        ("amplify", [(2, 3, 4), (3, 2)], "gain: expected shape [c, 1], got [3, 2]"),
        ("rotate", [(2, 7), (2, 3)], "x: expected shape [t, 2*d], where d is 3 as in angle, got"),
        ("lower", [(4,)], "x: expected shape [..., i, j], got [4]"),
    ],
)
def test_names_word_the_refusal(lanes, name, shapes, message):
    with pytest.raises(oneop.ArgumentError) as refusal:
        getattr(lanes, name)(*map(torch.ones, shapes))
    assert f"lanes::{name}: {message}" in str(refusal.value)


def test_a_backward_operator_checks_the_axes_that_it_inherits(lanes):
    with pytest.raises(RuntimeError, match=r"index: expected shape \[b, m\], where m is 4"):
        torch.ops.lanes.take_backward(torch.ones(2, 4), torch.ones(2, 3), torch.ones(2, 5).int())


@pytest.mark.parametrize("instructions", ["baseline", "avx2"])
def test_narrower_instructions(instructions):
    source = """
        import sys, numpy, oneop
        lanes = oneop.load(sys.argv[1], "numpy")
        print(lanes._file.instruction_set)
        random = numpy.random.default_rng(0)
        for columns in (1, 15, 33, 70):
            x = random.integers(-9, 9, (3, columns)).astype("f")
            index = random.integers(0, 2, 3)
            y, counts = lanes.scatter_rows(x, index, 2)
            assert (y == numpy.eye(2)[index].T @ x).all() and counts.sum() == x.size
            centred = x - x.min(1, keepdims=True)
            expected = [x[:, 0].sum(), centred.sum(), x.size]
            assert lanes.centre(x).tolist() == expected and (x == centred).all()
    """
    used = python(source, built("lanes"), env={"ONEOP_ISA": instructions}).stdout.strip()
    assert used in (instructions, "baseline")
