"""Measures how far one result is from another."""

import torch
from torch import Tensor

# As fractions of the largest value: some rounding errors' worth for each dtype.
TOLERANCES = {torch.float64: 1e-9, torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}


class MismatchError(Exception):
    pass


def compare(
    name: str,
    got: Tensor,
    expected: Tensor,
    tolerance: float = 0,
    outliers: float = 0,
    terms: float = 0,
) -> float:
    """Returns the largest absolute error, or raises MismatchError.

    `tolerance` may widen the dtype's own. Integers must be equal unless it is given, and may then
    differ by one. `outliers` is the fraction of elements that may differ by more. `terms` is the
    size of the numbers that were added to make the result, whose rounding survives if they cancel.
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
        scale = b.nan_to_num(0, 0, 0).abs().max().item() or 1
        limit = max(tolerance * scale, TOLERANCES[got.dtype] * max(scale, terms))
    else:
        limit = 1 if tolerance else 0
    if (errors > limit).sum().item() > outliers * errors.numel():
        at = tuple(int(i) for i in torch.unravel_index(errors.argmax(), errors.shape))
        raise MismatchError(f"{name}{list(at)} is {a[at].item():.7g}, expected {b[at].item():.7g}")
    return errors.max().item()
