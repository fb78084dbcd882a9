"""Random formulas have the derivatives that float64 autograd gives. None has a reference."""

import functools
import random

import derivatives
import pytest
import torch
from composed import FORMULAS
from places import built
from torch.nn import functional

import oneop

every_formula = pytest.mark.parametrize("formula", FORMULAS, ids=str)


class Bent(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        ctx.save_for_backward(a, b)
        ctx.save_for_forward(a, b)
        return a.round() + b

    @staticmethod
    def backward(ctx, upstream):
        a, b = ctx.saved_tensors
        return upstream * b, upstream * a.cos()

    @staticmethod
    def jvp(ctx, along_a, along_b):
        a, b = ctx.saved_tensors
        return along_a * b + along_b * a.cos()


def oracle_of(formula):
    scope = vars(torch) | {
        "sum": sum,
        "pad": functional.pad,
        "softplus": lambda x: torch.logaddexp(x, torch.zeros_like(x)),
        "fold": lambda step, first: functools.reduce(step, range(3), first),
        "bent": lambda a, b: Bent.apply(*torch.broadcast_tensors(a, b)),
        "range": range,
    }
    exec(formula.python(), scope)
    return scope[formula.name]


def draw(generator, longest):
    rows, columns = generator.randint(1, 4), round(longest ** generator.random())
    x, w, s, bias = (
        torch.randn(shape, dtype=torch.float64)
        for shape in ((rows, columns), (columns,), (rows,), (columns,))
    )
    x = x.T.contiguous().T if generator.random() < 0.3 else x
    index = torch.randint(columns, x.shape)
    return [x, w, s, index, bias if generator.random() < 0.6 else None]


@every_formula
def test_on_the_cpu(formula, threads):
    kernel, oracle = getattr(oneop.load(built("composed")), formula.name), oracle_of(formula)
    generator = random.Random(formula.name)
    for _ in range(8):
        inputs = draw(generator, 150)
        derivatives.assert_agree(kernel(*inputs), oracle(*inputs))
        for wanted in (None, generator.sample(range(3), 2), [generator.randrange(3)]):
            threads(1)
            found = derivatives.gradients(kernel, inputs, wanted)
            derivatives.assert_agree(found, derivatives.gradients(oracle, inputs, wanted))
            threads(3)
            assert all(map(torch.equal, found, derivatives.gradients(kernel, inputs, wanted)))
        for order in (derivatives.tangents, derivatives.second_derivatives) * formula.twice:
            derivatives.assert_agree(order(kernel, inputs), order(oracle, inputs))


@every_formula
def test_on_a_simulated_gpu(formula):
    oneop.load(built("composed"))
    generator, oracle = random.Random(formula.name), oracle_of(formula)
    for deterministic in (False, True):
        inputs = draw(generator, 70)
        derivatives.assert_simulated_agree(
            "composed", formula.name, oracle, inputs, deterministic=deterministic
        )
