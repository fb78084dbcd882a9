"""torch.func and torch.compile over derived kernels, none of which has a reference."""

import pytest
import torch
import traced
from places import built
from torch import func

import oneop

PROBLEMS = [traced.gated, traced.layer_norm, traced.oscillator, traced.decays, traced.bends]


def functions(problem):
    """The kernel and the oracle as losses of the first input, and a value for that."""
    (first, *others), attributes, oracle = problem(lambda most: min(most, 3))
    kernel = getattr(oneop.load(built("traced")), problem.__name__)

    def loss(outputs):
        return sum(y.sin().sum() for y in outputs if y.is_floating_point())

    return (
        lambda x: loss(kernel(x, *others, *attributes)),
        lambda x: loss(oracle(x, *others)),
        first,
    )


def penalty(function):
    return lambda x: func.grad(function)(x).square().sum()


TRANSFORMS = {
    "grad": func.grad,
    "jacfwd": func.jacfwd,
    "hessian": func.hessian,
    "reverse over reverse": lambda f: func.jacrev(func.jacrev(f)),
    "reverse over forward": lambda f: func.jacrev(func.jacfwd(f)),
    "gradient penalty": lambda f: func.grad(penalty(f)),
    "for each sample": lambda f: lambda x: func.vmap(func.grad(f))(torch.stack([x, 2 * x])),
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("problem", PROBLEMS)
def test_transforms(problem, transform):
    ours, oracle, x = functions(problem)
    torch.testing.assert_close(TRANSFORMS[transform](ours)(x), TRANSFORMS[transform](oracle)(x))


def test_a_compiled_gradient_penalty():
    ours, oracle, x = functions(traced.oscillator)
    compiled = torch.compile(func.grad(penalty(ours)), backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(compiled(x), func.grad(penalty(oracle))(x))


@pytest.mark.parametrize(
    "transform", [lambda f: func.jacfwd(func.jacfwd(f)), lambda f: func.jacrev(func.hessian(f))]
)
def test_more_is_refused(transform):
    ours, _, x = functions(traced.oscillator)
    with pytest.raises(NotImplementedError, match=r"traced::oscillator: .* two orders"):
        transform(ours)(x)


def test_a_first_derivative_alone_serves_grad_and_refuses_the_rest():
    def loss(x):
        return oneop.load(built("traced")).has_many_sums(x).sum()

    x = traced.randn(2, 2)
    expected = torch.stack([1 + x[:, 0].cos(), torch.zeros(2).double()], 1)
    torch.testing.assert_close(func.grad(loss)(x), expected)
    for transform in (func.jacfwd(loss), func.grad(penalty(loss))):
        with pytest.raises(NotImplementedError, match="twice_differentiable"):
            transform(x)
