"""Which calls hold their workspace in the program, and so may go in a CUDA graph."""

import re

import jax
import numpy as np
import pytest
from jax import numpy as jnp
from places import built

import oneop
import oneop.jax as ojax

IMAGE = jnp.asarray(np.random.default_rng(0).random((2, 40, 50)), jnp.float32)
MATRIX = jnp.array([[1, 0, 0.5], [0, 1, 0.25], [0, 0, 1]])
ALLOWED = [jax.export.DisabledSafetyCheck.custom_call("oneop_oneop")]


def slope(matrix, border_value=0.0):
    """The matrix's gradient is added up in the workspace."""
    return jax.grad(lambda m: ojax.warp_perspective(IMAGE, m, border_value=border_value).sum())(
        matrix
    )


def calls(text):
    """The target of each, and whether it has a workspace."""
    found = re.findall(r'custom_call @"?(oneop_[\w.]+)(.*)', text)
    return [(target, "has_workspace" in rest) for target, rest in found]


def lowered(function, *args, platform="cpu"):
    return calls(jax.jit(function).trace(*args).lower(lowering_platforms=(platform,)).as_text())


def test_a_compiled_program_holds_it_and_a_saved_one_does_not():
    assert lowered(slope, MATRIX) == [("oneop_oneop", True)]
    saved = jax.export.export(jax.jit(slope), disabled_checks=ALLOWED)(MATRIX)
    assert calls(saved.mlir_module()) == [("oneop_oneop", False)]
    np.testing.assert_array_equal(jax.jit(slope)(MATRIX), saved.call(MATRIX))
    with jax.disable_jit():
        np.testing.assert_array_equal(slope(MATRIX), saved.call(MATRIX))


@pytest.mark.skipif(
    "cuda" not in oneop.load(oneop.library_path(), "jax")._file.operators["ncrelu"].devices,
    reason="needs a build with CUDA",
)
def test_on_cuda_only_a_call_that_never_waits_or_allocates_is_capturable():
    assert lowered(slope, MATRIX, platform="cuda") == [("oneop_oneop.capturable", True)]
    assert lowered(ojax.ncrelu, IMAGE, platform="cuda") == [("oneop_oneop.capturable", False)]
    assert lowered(slope, MATRIX, 0.5, platform="cuda") == [("oneop_oneop", False)]
    export = jax.export.export(jax.jit(slope), platforms=["cuda"], disabled_checks=ALLOWED)
    assert calls(export(MATRIX).mlir_module()) == [("oneop_oneop", False)]


def test_a_kernel_that_makes_its_own_launches_must_say_that_it_is_capturable():
    def capturable(path):
        operators = oneop.load(path, "jax")._file.operators
        return {name for name, operator in operators.items() if operator.capturable}

    assert capturable(built("lower_level")) & {"moments", "flip"} == {"moments"}  # flip has run()
    assert capturable(built("cuda_softmax")) == set()
    assert capturable(built("rms_norm")) == {"rms_norm", "rms_norm_backward"}
    built_in = oneop.load(oneop.library_path(), "jax")._file
    assert capturable(built_in.path) == set(built_in.operators)


def test_too_small_a_workspace_is_refused():
    ojax.ncrelu(IMAGE)
    results = [jax.ShapeDtypeStruct((3, 3), jnp.float32), jax.ShapeDtypeStruct((8,), jnp.uint8)]
    numbers = {"present": [7], "a_wanted": [2], "has_workspace": [1]}
    fields = {name: np.int64(value) for name, value in numbers.items()}
    call = jax.ffi.ffi_call("oneop_oneop", results)
    with pytest.raises((ValueError, RuntimeError), match=r"expected a workspace of 144 bytes"):
        jax.block_until_ready(
            call(IMAGE, IMAGE, MATRIX, operator="warp_perspective_backward", **fields)
        )
