"""Runs operators on four CPU devices, beside the same calls on one.

Its arguments are a library, the type of the mesh's axes, and a folder for JAX's persistent cache.
"""

import contextlib
import sys

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as Spec

import oneop

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_compilation_cache_dir", sys.argv[3])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
is_explicit = sys.argv[2] == "Explicit"
mesh = jax.make_mesh((2, 2), ("a", "b"), (AxisType[sys.argv[2]],) * 2)
grown, random = oneop.load(sys.argv[1], host="jax"), np.random.default_rng(0)


def agree(function, inputs, specs, plain=None):
    floats = [i for i, x in enumerate(inputs) if x.dtype.kind == "f"]

    def training(run):
        return jax.jit(jax.value_and_grad(lambda *args: jax.numpy.sin(run(*args)).sum(), floats))

    placed = [jax.device_put(x, NamedSharding(mesh, s)) for x, s in zip(inputs, specs, strict=True)]
    with jax.set_mesh(mesh) if is_explicit else contextlib.nullcontext():
        compiled = training(function).lower(*placed).compile()
        assert not any(word in compiled.as_text() for word in ("all-gather", "all-to-all"))
        results = compiled(*placed)
    results = results, training(plain or function)(*inputs)
    for got, expected in zip(*map(jax.tree.leaves, results), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-4)
    print("agreed")


def noise(*shape):
    return random.random(shape, np.float32)


pair = [noise(8, 6), noise(6)]
agree(grown.weigh, pair, [Spec(("a", "b")), Spec()], lambda x, weight: x * x * weight)
agree(grown.weigh, pair, [Spec("a", "b"), Spec("b")], lambda x, weight: x * x * weight)
by_hand = jax.shard_map(grown.weigh, mesh=mesh, in_specs=(Spec("a"), Spec()), out_specs=Spec("a"))
agree(by_hand, pair, [Spec("a"), Spec()], lambda x, weight: x * x * weight)
points = (2, 6, 4, 1, 2)
inputs = [noise(2, 6, 4, 3), np.int32([[2, 3]]), noise(*points, 2), noise(*points)]
for value, query in (
    (Spec("a", None, "b"),) * 2,
    (Spec(), Spec(None, "a")),
    (Spec("b"), Spec("b", "a")),
):
    agree(oneop.jax.deformable_attention, inputs, [value, Spec(), query, query])
agree(jax.vmap(grown.weigh, (0, None)), pair, [Spec("a"), Spec()], lambda x, weight: x * x * weight)
agree(
    jax.vmap(grown.weigh, (0, None)),
    pair,
    [Spec("a", "b"), Spec("b")],
    lambda x, weight: x * x * weight,
)


def looped(x, weight):
    """On explicit axes, a loop's carry must keep its sharding."""
    return jax.lax.scan(
        lambda own, _: (jax.vmap(grown.weigh, (0, None))(own, weight), None), x, length=2
    )[0]


agree(looped, pair, [Spec(None, "b"), Spec("b")], lambda x, weight: x**4 * weight**3)
matrices = np.eye(3, dtype="f") + noise(4, 3, 3) / 50
agree(oneop.jax.warp_perspective, [noise(4, 2, 5, 6), matrices], [Spec("a"), Spec("a")])
agree(oneop.jax.warp_perspective, [noise(4, 2, 5, 6), matrices[0]], [Spec(("a", "b")), Spec()])
crops = [noise(2, 1, 5, 6), matrices, np.int32([1, 0, 0, 1])]
agree(lambda *own: oneop.jax.warp_crops(*own, (3, 4)), crops, [Spec(), Spec("b"), Spec("b")])
