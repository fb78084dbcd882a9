"""References for the planted mistakes. An operator's name starts with its reference's."""

import torch
from torch.nn import functional


def axpy(x, z):
    return 2 * x + z


def tangled(x, z):
    return 2 * x + z[:1]


def picky_reference(x, z):
    return 2 * x + z + x.amax().isnan() * 0  # it refuses empty tensors


def broken_reference(x, z):
    return 2 * x + z.no_such_method()


def slow_reference(x, z):
    sum(range(1000 * x.shape[0] if x.shape[0] > 1000 else 0))  # as a loop over the rows would take
    return 2 * x + z


def softmax(x):
    return torch.softmax(x, 1)


def pooled(x, count):
    is_masked = torch.arange(x.shape[1]) >= count.clamp(min=1)[:, None]
    return x.masked_fill(is_masked, -torch.inf).logsumexp(1)


def norm(x):
    return functional.layer_norm(x, x.shape[1:])


def total(x):
    return x.sum(1)


def largest(x):
    return tuple(x.max(1))


def top_one(x):
    values, places = x.topk(1)
    return values[:, 0], places[:, 0]


def gather(x, index):
    return x[index]


def scatter(x, index):
    return (x[:, None] * (index[:, None] == torch.arange(7))).sum(0)  # it spreads NaN


def scale(x, w, gain):
    return gain * x * w, 2 * x


def kinked(x, z):
    length = torch.stack([x, z]).float().norm(dim=0).to(x.dtype)  # float32, whatever the dtype
    return torch.sigmoid(x) + length + torch.maximum(x, z)


trusting_gather = gather
_MISTAKES = {
    axpy: """wrong_shape unwritten overrun adds_to_output changes_input ignores_strides
        ignores_row_gaps borrows_strides drops_tail short_index reads_ahead needs_alignment
        small_workspace fixed_buffer keeps_state crashes hangs beyond_its_example""",
    softmax: "unshifted from_zero online",
    pooled: "all_masked from_a_billion masked_maximum",
    norm: "one_pass eps_outside unbiased",
    total: "in_bfloat16 in_float16 in_another_dtype",
    largest: "last_tie skips_nan empty_row",
    gather: "unchecked one_too_far no_wrapping refuses_last narrow_index",
    scatter: "unchecked overwrites races",
    scale: """never_absent half_zero dense_upstream not_summed not_zeroed narrow_sum
        ignores_attribute ignores_output skips_with_frozen""",
    kinked: "overflows nan_at_zero ties_all_win",
}
for _function, _names in _MISTAKES.items():
    globals().update({f"{_function.__name__}_{name}": _function for name in _names.split()})

_FORMULAS = {
    "tanh_overflows": lambda x, z, limit: x.tanh(),
    "softplus_overflows": lambda x, z, limit: functional.softplus(x),
    "log1p_cancels": lambda x, z, limit: (x * x).log1p() + x.abs().log1p(),
    "hypot_overflows": lambda x, z, limit: x.hypot(z),
    "relu_hides_nan": lambda x, z, limit: x.relu(),
    "mask_leaks_nan": lambda x, z, limit: torch.where(z > 0, x, 0),
    "sign_of_zero": lambda x, z, limit: x.sign(),
    "sinc_at_zero": lambda x, z, limit: torch.sinc(x / torch.pi),
    "round_half_away": lambda x, z, limit: x.round(),
    "scaled_half_away": lambda x, z, limit: (x / limit**2).round(),
    "floor_truncates": lambda x, z, limit: x.floor(),
    "floor_through_int": lambda x, z, limit: x.floor(),
    "threshold_takes_bound": lambda x, z, limit: functional.threshold(x, limit, 0),
    "threshold_ignores_attribute": lambda x, z, limit: functional.threshold(x, limit, 0),
    "tenth_in_float": lambda x, z, limit: x / 10,
    "third_truncates": lambda x, z, limit: x // 3,
    "third_through_float": lambda x, z, limit: x // 3,
    "quotient_by_zero": lambda x, z, limit: x.div(z, rounding_mode="trunc"),
    "brighten_wraps": lambda x, z, limit: (x.int() + z).clamp(max=255).to(x.dtype),
    "one_wrong_value": lambda x, z, limit: x * 1,
    "steep": lambda x, z, limit: (100 * x / limit).sin(),
    "cancelling": lambda x, z, limit: x * (x - 2 * z) + z * z,
    "stepped": lambda x, z, limit: ((x + z) / 4).floor(),
    "stable_softplus": lambda x, z, limit: (1 + x.exp()).log(),
    "midpoint": lambda x, z, limit: (x + z) // 2,
    "quick_log": lambda x, z, limit: x.log(),
}
globals().update(_FORMULAS)

DOMAINS = {
    "quick_log": {"x": "positive"},
    "trusting_gather": {"index": "indices into axis 0 of x"},
    "total_in_another_dtype": {"x": "examples"},
}


def axpy_beyond_its_example_examples():
    yield {"x": torch.randn(2, 5), "z": torch.randn(2, 5)}


def total_in_another_dtype_examples():
    yield {"x": torch.ones(2, 8000)}


def one_wrong_value_examples():
    for value in (123.25, 1):
        yield {"x": torch.full((3,), float(value)), "z": torch.zeros(3)}
