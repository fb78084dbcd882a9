"""Measures how far one result is from another."""

import math

import torch
from torch import Tensor

# As fractions of the largest value: some rounding errors' worth for each dtype.
TOLERANCES = {torch.float64: 1e-9, torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}
# A part of the largest value would hide any error in 8 bits. They get float32's, and then one_step.
TOLERANCES |= dict.fromkeys((torch.float8_e4m3fn, torch.float8_e5m2), TOLERANCES[torch.float32])


def one_step(dtype: torch.dtype, values: Tensor) -> Tensor | float:
    """How far 8-bit floats with these values move if they round the other way. 0 for the rest."""
    if not dtype.is_floating_point or dtype.itemsize > 1:
        return 0
    info = torch.finfo(dtype)
    return values.abs().nan_to_num(0, 0).clamp(min=info.tiny) * info.eps


class MismatchError(Exception):
    pass


def element(
    name: str, place: int, got: Tensor, expected: Tensor, error: float, limit: float
) -> str:
    """Words the mismatch at this place in the flattened tensors."""
    at = tuple(int(i) for i in torch.unravel_index(torch.tensor(place), got.shape))
    a, b = (
        f"{tensor[at].item():.9g}" if tensor.is_floating_point() else str(tensor[at].item())
        for tensor in (got, expected)
    )
    excess = f": off by {error:.2g}, where the limit is {limit:.2g}"
    return f"{name}{list(at)} is {a}, expected {b}" + excess * (limit > 0 and error < math.inf)


def compare(
    name: str,
    got: Tensor,
    expected: Tensor,
    tolerance: float = 0,
    outliers: float = 0,
) -> float:
    """Returns the largest error as a share of its limit, or raises MismatchError.

    `tolerance` may widen the dtype's own. Integers must be equal unless it is given, and may then
    differ by one. `outliers` is the fraction of elements that may differ by more.
    """
    if got.dtype != expected.dtype or got.shape != expected.shape:
        raise MismatchError(
            f"{name} is {got.dtype} {list(got.shape)}, expected "
            f"{expected.dtype} {list(expected.shape)}"
        )
    if got.numel() == 0:
        return 0.0
    a, b = got.detach().cpu().double(), expected.detach().cpu().double()
    errors = torch.where((a == b) | (a.isnan() & b.isnan()), 0, (a - b).abs()).nan_to_num(
        torch.inf, torch.inf
    )
    if got.is_floating_point():
        errors = (errors - one_step(got.dtype, b)).clamp(min=0)
        scale = b.nan_to_num(0, 0, 0).abs().max().item() or 1
        limit = max(tolerance, TOLERANCES[got.dtype]) * scale
    else:
        limit = 1 if tolerance else 0
    worst = errors.max().item()
    if (errors > limit).sum().item() > outliers * errors.numel():
        raise MismatchError(element(name, int(errors.argmax()), got, expected, worst, limit))
    return worst / limit if limit else 0
