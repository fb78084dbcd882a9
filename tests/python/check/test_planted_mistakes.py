"""`oneop check` finds each planted mistake for the right reason, and passes their right twins."""

import re

import pytest
from places import built
from support import uses_check

import oneop

pytestmark = uses_check

# For each mistake, a pattern for the failure's reason followed by its call.
IN_EAGER = {
    # Memory and sizes.
    "axpy_wrong_shape": r"y has shape \[\d+, 50\], expected",
    "axpy_unwritten": "leaves element 64 of y unwritten",
    "axpy_overrun": "writes past the end of y",
    "axpy_adds_to_output": "unwritten|never initialised",
    "axpy_changes_input": "writes to its input x",
    "axpy_ignores_strides": "strides",
    "axpy_ignores_row_gaps": r"reads outside x, or between .* strides \(\d+, 1\)",
    "axpy_borrows_strides": "strides",
    "axpy_drops_tail": r"unwritten .*, 15\]",
    "axpy_short_index": r"y\[\d, 6\d{4}\] is .* 70001\]",
    "axpy_reads_ahead": "SIGSEGV as it read past an input's end",
    "axpy_needs_alignment": "SIGSEGV .*(aligned|offset 1)",
    "axpy_small_workspace": "writes past the end of the workspace",
    "axpy_fixed_buffer": r"4099\]",
    "axpy_keeps_state": r"y\[0, 0\] is",
    "axpy_crashes": "crashed with SIGSEGV",
    "tangled": "the work does not split on 'b'",
    # Floating-point values.
    "tanh_overflows": "is nan, expected 1",
    "softplus_overflows": "is inf",
    "log1p_cancels": "tiny values",
    "hypot_overflows": "is inf, .* squares overflow",
    "relu_hides_nan": "is 0, expected nan",
    "mask_leaks_nan": "is nan, expected 0",
    "sign_of_zero": "is 1, expected 0",
    "sinc_at_zero": "is nan, expected 1 .* zeros",
    "round_half_away": "ties|bounds",
    "scaled_half_away": r"limit=1.0\), with (ties|values on bounds)",
    "floor_truncates": r"y\[\d\] is",
    "floor_through_int": "beyond int32",
    "threshold_takes_bound": "is 0.75, expected 0",
    "threshold_ignores_attribute": "limit=",
    "tenth_in_float": "off by .*e-(08|09|10)",
    # Integers.
    "third_truncates": "negative integers",
    "third_through_float": "large integers",
    "quotient_by_zero": "SIGFPE",
    "brighten_wraps": "expected 255",
    # Reductions.
    "softmax_unshifted": "is nan",
    "softmax_from_zero": "is nan, .* (negative|large)",
    "softmax_online": "is nan, .* negative infinities",
    "pooled_all_masked": "is nan, expected -inf",
    "pooled_from_a_billion": "is -inf, .* (huge negative|beyond int32|overflow)",
    "pooled_masked_maximum": "is -inf",
    "norm_one_pass": r"y\[",
    "norm_eps_outside": r"y\[",
    "norm_unbiased": r"y\[",
    "total_in_bfloat16": r"\(bfloat16",
    "total_in_float16": r"\(float16\[\d, 70001\]",
    "largest_last_tie": r"place\[\d\] is",
    "largest_skips_nan": "expected nan",
    "largest_empty_row": r"reads outside x.*, 0\]",
    # Indices, and threads.
    "gather_unchecked": "reads outside x",
    "gather_one_too_far": "reads outside x",
    "gather_no_wrapping": "negative integers|some of -1",
    "gather_refuses_last": "refuses a call that it should take",
    "gather_narrow_index": r"float32\[70001\]",
    "scatter_unchecked": "writes before the start of y",
    "scatter_overwrites": r"y\[\d\] is",
    "scatter_races": "depends on the order in which threads run",
    # Beside examples.
    "axpy_beyond_its_example": "leaves element 64 of y unwritten",
    "total_in_another_dtype": r"\(bfloat16.* from example 1",
    "one_wrong_value": "expected 123.25.* example 1",
    # With no reference.
    "lone_overflows": r"is nan, .*\(float32",
}
IN_GRADIENT = {
    "scale_never_absent": "SIGSEGV in the backward kernel .* gradient of x$",
    "scale_half_zero": r"grad_.* is .*\(b?float16",
    "scale_dense_upstream": "with grad_y .* strides",
    "scale_not_summed": r"grad_w\[",
    "scale_not_zeroed": "grad_w .*(unwritten|never initialised)",
    "scale_narrow_sum": r"grad_w\[.*float16",
    "scale_ignores_attribute": "gain=",
    "scale_ignores_output": r"grad_x\[",
    "scale_skips_with_frozen": r"grad_w\[.* gradient of w$",
    "kinked_overflows": "is nan",
    "kinked_nan_at_zero": "is nan, .* (zeros|ties|bounds)",
    "kinked_ties_all_win": "values that tie must share",
    "lone_wrong_factor": "finite differences",
    "lone_wrong_factor_in_float": "finite differences",
    "lone_half_zero": r"grad_.* is .*\(b?float16",
}
# What each is there to allow is beside it.
RIGHT = {
    "axpy": "a kernel with a workspace",
    "steep": "a function that magnifies a rounding",
    "cancelling": "terms that cancel, in another order",
    "stepped": "a step, after other arithmetic",
    "stable_softplus": "a reference that overflows where the kernel does not",
    "midpoint": "a reference whose bytes wrap where the kernel's do not",
    "quick_log": "a declared domain",
    "softmax": "one float32 accumulator, and masks",
    "pooled": "lengths as data, and rows that are wholly masked",
    "norm": "a large offset, and half types",
    "total": "long sums",
    "largest": "NaN beside an integer output",
    "top_one": "ties that PyTorch leaves open",
    "gather": "a kernel that refuses an index",
    "trusting_gather": "indices that are declared to be in range",
    "scatter": "a reference that spreads NaN",
}
RIGHT_WITH_GRADIENTS = ("scale", "kinked", "lone")
# test_verdicts.py has these.
OTHERS = {"axpy_hangs", "picky_reference", "broken_reference", "slow_reference", "lone_in_float"}


def test_every_operator_has_a_test():
    assert len(IN_EAGER) + len(IN_GRADIENT) > 70
    named = {*IN_EAGER, *IN_GRADIENT, *RIGHT, *RIGHT_WITH_GRADIENTS, *OTHERS}
    assert named == set(dir(oneop.load(built("mistakes"), "numpy")))


@pytest.mark.parametrize("name", [*IN_EAGER, *IN_GRADIENT])
def test_a_mistake_is_found(cells, name):
    column, pattern = (
        ("eager", IN_EAGER[name]) if name in IN_EAGER else ("gradient", IN_GRADIENT[name])
    )
    (cell,) = cells(built("mistakes"), [(name, column)])
    assert cell.status == "failed"
    assert re.search(pattern, f"{cell.reason} in {cell.call}"), (cell.reason, cell.call)
    assert len(cell.repeat.splitlines()) < 12


@pytest.mark.parametrize("name", [*RIGHT, *RIGHT_WITH_GRADIENTS])
def test_a_right_kernel_passes(cells, name):
    columns = ["eager", *["gradient"] * (name in RIGHT_WITH_GRADIENTS)]
    for cell in cells(built("mistakes"), [(name, column) for column in columns]):
        assert (cell.status, cell.reason, cell.call) == ("passed", None, None)
        assert 0 <= cell.error <= 1
