"""The JAX host. This file imports no PyTorch, so that it also runs on other releases of JAX."""

import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from jax import numpy as jnp
from places import built

import oneop
import oneop.jax as ojax

RANDOM = np.random.default_rng(0)


def noise(*shape):
    return jnp.asarray(RANDOM.standard_normal(shape), jnp.float32)


def close(got, expected, tolerance=2e-5):
    for a, b in zip(*map(jax.tree.leaves, (got, expected)), strict=True):
        assert a.shape == b.shape
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


@pytest.fixture(scope="module")
def grown():
    return oneop.load(built("grown"), host="jax")


def plain_cell(gates, cell):
    admit, emit, candidate = jnp.split(gates, 3, 1)
    cell = cell + jax.nn.elu(candidate) * jax.nn.sigmoid(admit)
    return jnp.tanh(cell) * jax.nn.sigmoid(emit), cell


def plain_warp(image, matrix):
    y, x = jnp.mgrid[: image.shape[0], : image.shape[1]]
    u, v, w = jnp.tensordot(matrix, jnp.stack([x, y, x * 0 + 1]), 1)
    return jax.scipy.ndimage.map_coordinates(image, [v / w, u / w], 1)


def gradient(function, argnums):
    def loss(*args):
        return jnp.sin(jax.tree.leaves(function(*args))[0]).sum()

    return jax.jit(jax.grad(loss, argnums))


def test_a_gradient_ignores_those_taken_before():
    args = noise(6, 7), jnp.array([[1, 0, 0.5], [0, 1, 0.25], [0, 0, 1]])

    def total(*own):
        return ojax.warp_perspective(*own, inverse=True).sum()

    def in_a_loop(*own):
        return jax.lax.map(lambda _: total(*own), np.zeros(1)).sum()

    jax.grad(total, 1)(*args)
    jax.grad(total, 0)(*args)
    expected = jax.grad(lambda *own: plain_warp(*own).sum(), 1)(*args)
    close(jax.grad(in_a_loop, 1)(*args), expected, 1e-4)


@pytest.mark.parametrize(("dtype", "wide"), [("float16", False), ("float32", True)])
@pytest.mark.parametrize("function", [ojax.lltm_cell, jax.jit(ojax.lltm_cell)])
def test_plain_numbers_take_the_other_inputs_dtype(function, dtype, wide):
    with jax.enable_x64(wide):
        gates = noise(1, 3).astype(dtype)
        found = function(gates, [[0.5]])
        assert found[0].dtype == dtype
        close(found, ojax.lltm_cell(gates, jnp.full((1, 1), 0.5, dtype)), 0)


@pytest.mark.parametrize("argnums", [0, 1, (0, 1)])
def test_gradients_by_a_written_backward(argnums):
    args = noise(4, 30), noise(4, 10)
    close(jax.jit(ojax.lltm_cell)(*args), plain_cell(*args))
    close(*(gradient(function, argnums)(*args) for function in (ojax.lltm_cell, plain_cell)))
    assert "lltm_cell_backward" in gradient(ojax.lltm_cell, argnums).lower(*args).as_text()


def test_the_warp_and_its_gradients():
    def warp(image, matrix):
        return ojax.warp_perspective(image, matrix, inverse=True)

    args = (
        noise(20, 30),
        jnp.array([[0.913, 0.117, 0.371], [-0.083, 1.047, 0.613], [0.002, -0.003, 1]]),
    )
    close(warp(*args), plain_warp(*args), 2e-3)
    close(*(gradient(function, (0, 1))(*args) for function in (warp, plain_warp)), 1e-2)


def test_a_derived_gradient_with_a_traced_attribute(grown):
    args = noise(3, 5), noise(5), 1.5
    close(*(gradient(f, (0, 1))(*args) for f in (grown.weigh, lambda x, w, gain: x * x * w * gain)))


@pytest.mark.parametrize("axes", [(0, 0), (0, None), (None, 1)])
def test_vmap_is_one_call_and_has_a_gradient(grown, axes):
    for ours, plain, shapes in (
        (ojax.lltm_cell, plain_cell, ((4, 6), (4, 2))),
        (grown.weigh, lambda x, weight: x * x * weight, ((3, 5), (5,))),
    ):
        args = [
            noise(*shape) if axis is None else jnp.moveaxis(noise(7, *shape), 0, axis)
            for shape, axis in zip(shapes, axes, strict=True)
        ]
        assert "while" not in jax.jit(jax.vmap(ours, axes)).lower(*args).as_text()
        close(*(jax.vmap(f, axes)(*args) for f in (ours, plain)))
        close(*(gradient(jax.vmap(f, axes), (0, 1))(*args) for f in (ours, plain)), 1e-4)
        close(*(jax.vmap(gradient(f, (0, 1)), axes)(*args) for f in (ours, plain)), 1e-4)


def test_vmap_with_no_batch_axis_loops(grown):
    x = noise(3, 2, 4)
    close(jax.vmap(ojax.ncrelu)(x), jnp.concatenate([jnp.maximum(x, 0), jnp.minimum(x, 0)], 2))
    scales = jnp.arange(3.0)
    close(jax.vmap(grown.affine)(x, scales), x * scales[:, None, None])


def test_a_derivative_that_it_cannot_give_raises(grown):
    x = noise(2, 3)
    with pytest.raises(NotImplementedError, match="grown::affine: in JAX, a gradient for x needs"):
        jax.grad(lambda x: grown.affine(x).sum())(x)
    with pytest.raises(NotImplementedError, match="gain is an attribute, which gets no gradient"):
        jax.grad(lambda gain: grown.weigh(x, x, gain).sum())(2.0)
    with pytest.raises(NotImplementedError, match="a first derivative only"):
        jax.grad(lambda x: jax.grad(lambda x: grown.weigh(x, x).sum())(x).sum())(x)
    with pytest.raises(TypeError, match="forward-mode"):
        jax.jvp(ojax.ncrelu, (x,), (x,))


def test_an_input_of_64_bits_names_the_setting_that_it_needs():
    loss = oneop.load(built("gallery"), host="jax").cross_entropy
    logits, target = noise(4, 5), np.int64([0, 4, 2, 2])
    with pytest.raises(oneop.ArgumentError, match=r"target has 64 bits, .* jax_enable_x64"):
        loss(logits, target)
    with jax.enable_x64(True):
        close(loss(logits, target), -jax.nn.log_softmax(logits)[np.arange(4), target])


def test_a_mutated_input_is_a_result(grown):
    x = noise(5)
    before = np.array(x)
    close(grown.scale_(x, 3), before * 3)
    close(x, before)
    assert "output_operand_alias" in jax.jit(grown.scale_).lower(x).as_text()


def test_a_traced_value_cannot_set_a_shape(grown):
    with pytest.raises(oneop.ArgumentError, match="size: expected a static value"):
        jax.jit(lambda n: ojax.warp_affine(noise(4, 4), jnp.eye(3)[:2], (n, n)))(3)
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"grown::head: y: .* traced: count"):
        jax.jit(grown.head)(noise(9), 3).block_until_ready()


def test_traced_numbers_are_checked_when_they_have_values(grown):
    x, between = noise(9), jax.jit(grown.between)
    close(between(x, -0.25, 0.75), x.clip(-0.25, 0.75))
    with pytest.raises(
        (jax.errors.JaxRuntimeError, ValueError), match="low: expected less than high"
    ):
        between(x, 0.75, 0.25).block_until_ready()
    with pytest.raises(oneop.ArgumentError, match=r"high is traced, and was taken to be 1"):
        jax.jit(lambda high: grown.between(x, 0.95, high))(0.96)


def test_export_with_symbolic_shapes():
    def model(image):
        size = image.shape[1] // 2, image.shape[2]
        return ojax.ncrelu(ojax.warp_affine(image, jnp.eye(3)[:2], size), 0)

    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("c, h, w"), jnp.float32)
    allowed = [jax.export.DisabledSafetyCheck.custom_call("oneop_oneop")]
    exported = jax.export.export(jax.jit(model), disabled_checks=allowed)(spec)
    assert str(exported.out_avals[0]) == "float32[2*c,floordiv(h, 2),w]"
    for x in (noise(2, 6, 5), noise(3, 11, 4)):
        top = x[:, : x.shape[1] // 2]
        close(exported.call(x), jnp.concatenate([jnp.maximum(top, 0), jnp.minimum(top, 0)]))


@pytest.mark.parametrize("axes", ["Auto", "Explicit"])
def test_four_devices_run_their_shards_with_no_gather_and_compile_once(grown, axes, tmp_path):
    script, programs = Path(__file__).with_name("sharded_jax.py"), []
    for _ in range(2):
        command = [sys.executable, script, grown._file.path, axes, tmp_path]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.stdout.count("agreed") == 12, done.stderr[-3000:]
        programs.append(set(tmp_path.glob("*-cache")))
    assert len(programs[0]) >= 10
    assert programs[1] == programs[0]
