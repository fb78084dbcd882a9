"""The kinds of values that inputs are filled with: ordinary ones, and those that break kernels."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

# The numbers that matter to a call: its attributes and its domain's ends for a floating input, and
# also its extents for an integer one.
Marks = Sequence[float]


@dataclasses.dataclass(frozen=True)
class Values:
    name: str
    # From an input's ordinary values to these, in float64 or int64.
    draw: Callable[[Tensor, Marks], Tensor]
    # They sit on ties and bounds on purpose, so the result must be that of the right side.
    exact: bool = False
    # A count that is taken from them could be endless, so the reference must accept them first.
    grows: bool = False
    # They are too far out for any gradient, or for any oracle but a reference.
    remote: bool = False
    # They go into one input at a time, since a product of several would overflow or be NaN.
    alone: bool = False


def _normal(like: Tensor) -> Tensor:
    return torch.randn(like.shape, dtype=torch.float64)


def _uniform(like: Tensor) -> Tensor:
    return torch.rand(like.shape, dtype=torch.float64)


def _choose(like: Tensor, options: Sequence[float]) -> Tensor:
    dtype = torch.float64 if like.is_floating_point() else torch.int64
    return torch.tensor(options, dtype=dtype)[torch.randint(len(options), like.shape)]


def _some(like: Tensor, others: Tensor, share: float) -> Tensor:
    """The ordinary values, with the first and about this share of the rest replaced."""
    replaced = _uniform(like) < share
    replaced.view(-1)[:1] = True
    return torch.where(replaced, others, like.to(others.dtype))


def _scaled(factor: float) -> Callable[[Tensor, Marks], Tensor]:
    def draw(like: Tensor, _: Marks) -> Tensor:
        return _normal(like) * min(factor, torch.finfo(like.dtype).max / 8)

    return draw


def _huge_negative(like: Tensor, _: Marks) -> Tensor:
    """Below the -1e9 that a maximum may start from."""
    return -(1 + _uniform(like)) * min(1e10, torch.finfo(like.dtype).max / 4)


def _offset(sign: int) -> Callable[[Tensor, Marks], Tensor]:
    """As far out as the dtype can still tell the values apart."""
    distances = {torch.float16: 300, torch.bfloat16: 30}
    return lambda like, _: _normal(like) + sign * distances.get(like.dtype, 3000)


def _planted(value: float, *places: float) -> Callable[[Tensor, Marks], Tensor]:
    """Each place is a fraction of the way through the tensor."""

    def draw(like: Tensor, _: Marks) -> Tensor:
        flat = like.to(torch.float64, copy=True).flatten()
        flat[[round(place * (len(flat) - 1)) for place in places]] = value
        return flat.view(like.shape)

    return draw


def _bounds(like: Tensor, marks: Marks) -> Tensor:
    usual = [0.0, 0.5, 1.0, 2.0, 3.0, 6.0]
    return _choose(like, [sign * value for value in (*usual, *marks, *marks) for sign in (1, -1)])


def _masked(like: Tensor, _: Marks) -> Tensor:
    return _some(like, torch.tensor(-math.inf, dtype=torch.float64), 0.2)


ORDINARY = Values("ordinary values", lambda like, _: 2 * _normal(like))
# Their sums grow with the length, and still fit in float16.
POSITIVE = Values("positive values", lambda like, _: 0.25 + _uniform(like) / 2)
FLOATING = (
    POSITIVE,
    Values("negative values", lambda like, _: -0.1 - 2 * _normal(like).abs()),
    Values("equal values", lambda like, _: _choose(like, [2.7])),
    Values("zeros", lambda like, _: _choose(like, [0.0]), exact=True),
    Values("ties", lambda like, _: (4 * _normal(like)).round().clamp(-5, 5) / 2, exact=True),
    Values("values on bounds", _bounds, exact=True),
    Values("small values", _scaled(1e-3)),
    Values("tiny values", _scaled(1e-6)),
    Values("values in the tens", _scaled(30), grows=True),
    Values("large values", _scaled(700), grows=True),
    Values("a large offset", _offset(1), grows=True),
    Values("a large negative offset", _offset(-1), grows=True),
    Values("values beyond int32", _scaled(1e10), grows=True, remote=True, alone=True),
    Values("values whose squares overflow", _scaled(1e21), grows=True, remote=True, alone=True),
    Values("huge negative values", _huge_negative, grows=True, remote=True, alone=True),
    Values("a NaN", _planted(math.nan, 0.43), alone=True),
    Values("NaN at both ends", _planted(math.nan, 0, 1), alone=True),
    Values("an infinity", _planted(math.inf, 0.43), grows=True, alone=True),
    Values("negative infinities", _masked, grows=True, alone=True),
    Values(
        "only negative infinities",
        lambda like, _: _choose(like, [-math.inf]),
        grows=True,
        alone=True,
    ),
)


def _limits(dtype: torch.dtype) -> tuple[int, int]:
    """int64 stops where a sum of its values, or their product with a stride, still fits."""
    return max(torch.iinfo(dtype).min, -(2**40)), min(torch.iinfo(dtype).max, 2**40)


def _signed(like: Tensor, _: Marks) -> Tensor:
    """An index that is reflected like this is one that Python would count from the end."""
    return _some(like, -1 - like.long(), 0.5)


def _outside(like: Tensor, marks: Marks) -> Tensor:
    distance = int(max(marks, default=0)) + 9
    return _some(like, _choose(like, [distance, -distance]), 0.2)


INTEGER = (
    Values("integer zeros", lambda like, _: _choose(like, [0])),
    Values("repeated integers", lambda like, _: _choose(like, [int(like.long().max())])),
    Values("negative integers", _signed),
    Values("some of -1", lambda like, _: _some(like, torch.tensor(-1), 0.2)),
    Values("integers on bounds", lambda like, marks: _some(like, _choose(like, marks), 0.5)),
    Values("integers out of range", _outside),
    Values(
        "large integers",
        lambda like, _: torch.randint(*_limits(like.dtype), like.shape),
        grows=True,
        remote=True,
    ),
    Values(
        "the dtype's limits",
        lambda like, _: _some(like, _choose(like, _limits(like.dtype)), 0.5),
        grows=True,
        remote=True,
    ),
)
BOOLEAN = (
    Values("all false", lambda like, _: _choose(like, [0])),
    Values("all true", lambda like, _: _choose(like, [1])),
)
BY_NAME = {values.name: values for values in (ORDINARY, *FLOATING, *INTEGER, *BOOLEAN)}


def kinds_for(dtype: torch.dtype) -> Sequence[Values]:
    if dtype == torch.bool:
        return BOOLEAN
    return FLOATING if dtype.is_floating_point else INTEGER


def integers(like: Tensor, least: int, ends: Sequence[int]) -> Tensor:
    """Each is below one of `ends`, any of which may be the extent of an axis that they index. The
    least and the greatest are both there."""
    drawn = least + (_uniform(like) * (_choose(like, ends) - least)).long()
    drawn.view(-1)[1:2] = least
    drawn.view(-1)[-1:] = max(ends) - 1
    return drawn


def cast(values: Tensor, dtype: torch.dtype) -> Tensor:
    """Integers stop at the dtype's limits."""
    if dtype != torch.bool and not dtype.is_floating_point:
        values = values.clamp(*_limits(dtype))
    return values.to(dtype)
