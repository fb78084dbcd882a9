"""Forward mode and second derivatives in JAX, beside the same functions in jax.numpy."""

import jax
import numpy
import pytest
from jax import numpy as jnp
from places import built

import oneop


@pytest.fixture(autouse=True)
def _doubles():
    with jax.enable_x64():
        yield


def oscillator(x, rate):
    def step(state, push):
        place, speed = state
        return (0.9 * place + 0.1 * speed, 0.5 * speed - jnp.sin(place) * rate / 4 + push), place

    (place, speed), places = jax.lax.scan(step, (rate, 0 * rate), x)
    return places, place * place + speed * speed


def layer_norm(x, weight):
    y = (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + 0.5) * weight
    return y, (x * x).sum(0), x.mean(-1)


def gated(x, gate):
    root = jnp.sqrt(jnp.where(gate > 0, gate, 1))
    return jnp.where(gate > 0, root * (root + x * x) + x, 7), (gate > 0).astype(jnp.int64)


def losses(oracle):
    kernel = getattr(oneop.load(built("traced"), "jax"), oracle.__name__)
    draw = numpy.random.default_rng(0).normal
    inputs = draw(size=(4, 3)), draw(size=(4, 3) if oracle is gated else 3)

    def loss(function):
        return lambda both: sum(jnp.sin(y).sum() for y in function(*both))

    return loss(kernel), loss(oracle), tuple(map(jnp.asarray, inputs))


def penalty(function):
    return lambda both: jnp.square(jax.grad(function)(both)[0]).sum()


def stacked(both):
    return tuple(jnp.stack([x, 2 * x]) for x in both)


TRANSFORMS = {
    "grad": jax.grad,
    "one input": lambda f: lambda both: jax.grad(lambda second: f((both[0], second)))(both[1]),
    "jacfwd": jax.jacfwd,
    "hessian": jax.hessian,
    "reverse over reverse": lambda f: jax.jacrev(jax.jacrev(f)),
    "reverse over forward": lambda f: jax.jacrev(jax.jacfwd(f)),
    "gradient penalty": lambda f: jax.jit(jax.grad(penalty(jax.checkpoint(f)))),
    "for each sample": lambda f: lambda both: jax.vmap(jax.grad(penalty(f)))(stacked(both)),
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("oracle", [oscillator, layer_norm, gated])
def test_transforms(oracle, transform):
    ours, exact, both = losses(oracle)
    found, expected = (jax.tree.leaves(TRANSFORMS[transform](f)(both)) for f in (ours, exact))
    for got, wanted in zip(found, expected, strict=True):
        numpy.testing.assert_allclose(got, wanted, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    "transform", [lambda f: jax.jacfwd(jax.jacfwd(f)), lambda f: jax.jacrev(jax.hessian(f))]
)
def test_more_is_refused(transform):
    ours, _, both = losses(oscillator)
    with pytest.raises(NotImplementedError, match=r"traced::oscillator: .* two orders"):
        transform(ours)(both)
