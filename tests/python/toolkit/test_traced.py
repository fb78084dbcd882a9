"""Derived gradients of kernels with loops, beside float64 autograd. None has a reference."""

import itertools
import math
import random

import derivatives
import pytest
import torch
import traced
from derivatives import assert_agree, gradients
from places import built
from support import python

import oneop

every_problem = pytest.mark.parametrize("problem", traced.PROBLEMS)


@pytest.fixture(scope="module")
def library():
    return oneop.load(built("traced"))


def calls(library, problem, count):
    generator = random.Random(0)
    for _ in range(count):
        inputs, attributes, oracle = problem(lambda most: round(most ** generator.random()))

        def kernel(*tensors, attributes=attributes):
            return getattr(library, problem.__name__)(*tensors, *attributes)

        yield kernel, oracle, inputs, attributes


def tolerance_of(inputs):
    return 1e-6 if any(x is not None and x.dtype == torch.float32 for x in inputs) else 1e-10


@every_problem
def test_each_order(library, problem):
    for kernel, oracle, inputs, _ in calls(library, problem, 10):
        for order in (gradients, derivatives.tangents, derivatives.second_derivatives):
            assert_agree(order(kernel, inputs), order(oracle, inputs), tolerance_of(inputs))
        for only in range(2):
            expected = gradients(oracle, inputs, [only])
            assert_agree(gradients(kernel, inputs, [only]), expected, tolerance_of(inputs))


@every_problem
def test_on_a_simulated_gpu(library, problem):
    pairs = zip(calls(library, problem, 4), itertools.cycle([False, True]))
    for (_, oracle, inputs, attributes), deterministic in pairs:
        derivatives.assert_simulated_agree(
            "traced",
            problem.__name__,
            oracle,
            inputs,
            attributes,
            deterministic,
            tolerance_of(inputs),
        )


@pytest.mark.parametrize(
    ("problem", "sizes"), [(traced.oscillator, [3, 900]), (traced.decays, [1, 2, 600])]
)
def test_more_steps_than_a_gpu_has_checkpoints_or_threads(library, problem, sizes):
    given = iter(sizes)
    inputs, _, oracle = problem(lambda most: next(given))
    assert_agree(gradients(getattr(library, problem.__name__), inputs), gradients(oracle, inputs))
    derivatives.assert_simulated_agree("traced", problem.__name__, oracle, inputs)


def test_no_steps(library):
    rate = traced.randn(5).requires_grad_()
    library.oscillator(traced.randn(0, 5), rate)[1].sum().backward()
    torch.testing.assert_close(rate.grad, 2 * rate.detach())


@pytest.mark.parametrize("weights", [torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_other_dtypes_are_added_up_in_float32(library, dtype, weights):
    """A sum of 3,000 like terms in bfloat16 would stop growing at 256 of them."""
    count, width = 3000, 70
    x, weight = torch.rand(count, width).to(dtype), torch.rand(count).to(weights)
    inputs = [x, torch.rand(width), weight, torch.zeros(count, dtype=torch.int64)]
    leaves = [each.requires_grad_() for each in inputs[:3]]
    found = torch.autograd.grad(library.scatter(*inputs).sum(), leaves)
    wide = [each.detach().double().requires_grad_() for each in leaves]
    expected = torch.autograd.grad(((wide[0] * wide[1]).sin() * wide[2][:, None]).sum(), wide)
    for got, exact, leaf in zip(found, expected, leaves, strict=True):
        assert got.dtype == leaf.dtype
        assert_agree([got], [exact], max(torch.finfo(got.dtype).eps, 1e-5))


def test_rows_of_a_half_type(library):
    inputs = [torch.randn(400, 3, 70).bfloat16(), torch.randn(70).bfloat16(), None]
    oracle = traced.layer_norm(lambda most: 1)[2]

    def exact(x, weight, bias):
        return [y.bfloat16() for y in oracle(x.double(), weight.double(), bias)]

    assert_agree(gradients(library.layer_norm, inputs), gradients(exact, inputs), 2**-7)


def test_a_slope_that_nothing_uses_makes_no_nan(library):
    x, gate = torch.tensor([[2.0, torch.nan], [0.0, -1.0]], dtype=torch.float64)
    assert [g.tolist() for g in gradients(library.gated, [x, gate])] == [[0, 0], [0, 0]]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("assigns_twice", "assigns to an element of an output twice"),
        ("adds_after_reading", "added to after its value was used.*oneop::scan"),
        ("adds_from_a_step", "added to a variable outside it"),
        ("moves_a_cursor", "changes a variable outside it"),
        ("counts_steps", "changes a variable outside it"),
    ],
)
def test_what_no_type_shows_is_refused_by_the_call(library, name, message):
    y = getattr(library, name)(traced.randn(3, 4).requires_grad_())
    with pytest.raises(RuntimeError, match=f"traced::{name}_backward: .*{message}"):
        y.backward(torch.randn_like(y))


def test_a_number_of_a_teams_scan_takes_one_step_at_a_time(library):
    with pytest.raises(RuntimeError, match=r"traced::steps_twice: .*next\(\) for rising numbers"):
        library.steps_twice(traced.randn(2, 3))


def test_second_derivatives_at_a_power_of_zero_and_on_a_bound(library):
    """PyTorch's own pow gives 0 for one of the mixed ones."""
    point = torch.tensor([0.0, 2.0], dtype=torch.float64)
    found = torch.autograd.functional.hessian(lambda both: library.corners(*both), point)
    torch.testing.assert_close(found, point.new_tensor([[math.log(2) ** 2, 0.5], [0.5, 0]]))


def test_only_a_gpu_limits_the_sums_in_a_call(library):
    def oracle(x):
        return x[:, 0] + x.cumsum(1)[:, :-1].sin().sum(1)

    inputs = [traced.randn(2, 200)]
    assert_agree(gradients(library.has_many_sums, inputs), gradients(oracle, inputs))
    source = """
        import sys, torch, oneop
        sys.path.append(sys.argv[2])
        import derivatives
        oneop.load(sys.argv[1])
        derivatives.simulated("traced", "has_many_sums", [torch.ones(1, 40).double()])
    """
    done = python(source, built("traced"), derivatives.__file__.rpartition("/")[0], check=False)
    assert "a GPU has room for 32 sums" in done.stderr
