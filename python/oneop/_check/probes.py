"""Asks an oracle about calls near a case, to learn how sure its answer to the case itself is."""

import contextlib
import functools
import math
from collections.abc import Callable

import torch
from torch import Tensor

from oneop._check import pace
from oneop._check.cases import Case
from oneop._check.oracles import Oracle
from oneop._check.results import Results

# How far an input is moved, as a fraction of itself: a few roundings in the dtypes that kernels
# compute in, and less than one in those that they only store.
_NUDGES = {
    torch.float64: 2**-50,
    torch.float32: 2**-21,
    torch.float16: 2**-12,
    torch.bfloat16: 2**-9,
}
_OFF_A_KINK = 2**-14  # added, so that zeros move too
_NUDGED_PAIRS = 3
_NAN_STAND_INS = (-30.0, 0.3, 30.0)
_NARROW_INTEGERS = (torch.uint8, torch.int8, torch.uint16, torch.int16, torch.int32)


def distance(a: Tensor, b: Tensor) -> Tensor:
    """0 between two NaNs, and infinite between a NaN and a number."""
    a, b = a.double(), b.double()
    same = (a == b) | (a.isnan() & b.isnan())
    return torch.where(same, 0, (a - b).abs().nan_to_num(math.inf, math.inf))


def _answer(ask: Callable[[Case], Results], case: Case) -> Results | None:
    with contextlib.suppress(Exception, pace.TooSlowError):
        return ask(case)
    return None


def _with_floats(case: Case, change: Callable[..., Tensor], *args: object) -> Case:
    return case.map(lambda x: change(x, *args) if x.is_floating_point() else x)


def as_it_is(oracle: Oracle, case: Case) -> Results | None:
    return _answer(oracle.plain, case)


def nudged(
    oracle: Oracle, case: Case, at_most: torch.dtype | None, off_kinks: bool
) -> list[Results]:
    """By a rounding of each input's dtype, or of `at_most`. Each nudge is made both ways, so that
    one of the two crosses any step that is near."""

    def nudge(tensor: Tensor, generator: torch.Generator, sign: int) -> Tensor:
        drawn, wide = torch.rand(tensor.shape, generator=generator) - 0.5, tensor.double()
        reach = _NUDGES[at_most or tensor.dtype] * wide.abs().nan_to_num(0, 0)
        moved = wide + sign * (drawn + drawn.sign() / 2) * (reach + off_kinks * _OFF_A_KINK)
        return moved.to(torch.promote_types(tensor.dtype, torch.float32))

    cases = (
        _with_floats(case, nudge, torch.Generator().manual_seed(seed), sign)
        for seed in range(_NUDGED_PAIRS)
        for sign in (1, -1)
    )
    return list(filter(None, map(functools.partial(as_it_is, oracle), cases)))


def room_at_kinks(oracle: Oracle, case: Case, gradients: Results) -> float:
    """How much the gradients can change in all, as every value moves together."""
    above, below = (
        _answer(oracle.exact, _with_floats(case, lambda x, by: x.double() + by, sign * _OFF_A_KINK))
        for sign in (1, -1)
    )
    if above is None or below is None:
        return math.inf
    return sum(
        distance(above[name], exact).maximum(distance(below[name], exact)).sum().item()
        for name, exact in gradients.items()
    )


def unaffected_by_nan(oracle: Oracle, case: Case, name: str, exact: Tensor) -> Tensor:
    """The exact values, less the NaNs that a reference spreads by multiplying them by zero."""
    found = []
    for number in _NAN_STAND_INS:
        mended = _with_floats(case, lambda x, by: x.masked_fill(x.isnan(), by), number)
        if (answer := _answer(oracle.exact, mended)) is None:
            return exact
        found.append(answer[name].double())
    is_constant = torch.stack([other == found[0] for other in found]).all(0)
    return torch.where(is_constant & exact.isnan(), found[0], exact)


def wholly_masked(oracle: Oracle, case: Case, name: str, exact: Tensor) -> Tensor:
    """The elements for which -inf means "left out", as it does to logsumexp.

    Such an element is finite if the -infs on either colour of a chessboard are. A sum needs both
    colours to be, and an element-wise function its own.
    """

    def mended(tensor: Tensor, colour: int) -> Tensor:
        squares = torch.zeros((), dtype=torch.int64)
        for extent in tensor.shape:
            squares = squares[..., None] + torch.arange(extent)
        return tensor.masked_fill(tensor.isneginf() & (squares % 2 == colour), 0)

    masked = exact.isinf()
    for colour in (0, 1):
        found = _answer(oracle.exact, _with_floats(case, mended, colour))
        masked &= found is not None and found[name].isfinite()
    return masked


def without_wrapping(oracle: Oracle, case: Case) -> Results | None:
    """C++ computes small integers as `int`, where a reference's arithmetic wraps."""
    if oracle.is_reference and any(x.dtype in _NARROW_INTEGERS for x in case.tensors):
        return as_it_is(oracle, case.map(lambda x: x.long() if x.dtype in _NARROW_INTEGERS else x))
    return None
