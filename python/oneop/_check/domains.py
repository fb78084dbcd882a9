"""The values that an author says an input may hold."""

import dataclasses
import functools
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from oneop._core.table import Operator
from oneop._errors import OneopError

Arguments = Mapping[str, Any]

_INDICES = re.compile(r"indices into axis (-?\d+|\w+) of (\w+)")
_SPELLINGS = (
    '"positive", "finite", (least, most), "indices into axis 0 of NAME", "examples" or a function'
)


class EmptyDomainError(Exception):
    """No value fits, as with indices into an empty axis."""


@dataclasses.dataclass(frozen=True)
class Interval:
    """The finite numbers from `least` to `most`."""

    least: float = -math.inf
    most: float = math.inf
    has_least: bool = True

    @property
    def ends(self) -> list[float]:
        return [end for end in (self.least, self.most) if math.isfinite(end)]

    def _holds(self, values: Tensor) -> Tensor:
        wide = values.double()
        above = wide >= self.least if self.has_least else wide > self.least
        return above & (wide <= self.most) & wide.isfinite()

    def confine(self, values: Tensor) -> Tensor:
        """Replaces those outside. Beside a single end, each keeps its magnitude."""
        if values.numel() and self.least > self.most:
            raise EmptyDomainError
        distance = values.double().nan_to_num(1, 1, 1).abs()
        if len(self.ends) == 2:
            width = self.most - self.least + (not values.is_floating_point())
            others = self.least + torch.rand_like(distance) * width
            inner = (self.least + self.most) / 2
        elif math.isfinite(self.most):
            others, inner = self.most - distance, self.most - 1
        else:
            start = max(self.ends, default=0)
            others, inner = start + distance, start + 1
        if not values.is_floating_point():
            others = others.floor()
        for substitute in (others, torch.full_like(distance, inner)):  # rounding may undo the first
            kept = torch.where(self._holds(values), values.double(), substitute)
            values = kept.to(values.dtype)
        return values


@dataclasses.dataclass(frozen=True)
class Indices:
    tensor: str  # an input or an output
    axis: int | str  # a number, or the attribute that has it

    def interval(self, arguments: Arguments, shapes: Arguments) -> Interval:
        axis = self.axis if isinstance(self.axis, int) else arguments[self.axis]
        shape = shapes.get(self.tensor, ())
        if not -len(shape) <= axis < len(shape):
            raise EmptyDomainError
        return Interval(0, shape[axis] - 1)


class AsInExamples:
    """Only the examples' own values will do."""


# A function takes the values that were drawn and all the arguments, and returns values that fit.
Domain = Interval | Indices | AsInExamples | Callable[[Tensor, Arguments], Tensor]

_NAMED: dict[str, Domain] = {
    "positive": Interval(0, has_least=False),
    "finite": Interval(),
    "examples": AsInExamples(),
}


def _indices(operator: Operator, axis: str, tensor: str) -> Indices | None:
    if tensor not in (port.name for port in (*operator.inputs, *operator.outputs)):
        return None
    if axis in (attribute.name for attribute in operator.attributes):
        return Indices(tensor, axis)
    return None if axis.isidentifier() else Indices(tensor, int(axis))


def _apply(
    whose: str, function: Callable[..., Any], values: Tensor, arguments: Arguments
) -> Tensor:
    form = f"{whose}: its function in DOMAINS takes (values, arguments) and keeps the shape"
    try:
        fitted = function(values, arguments)
    except Exception as problem:
        raise OneopError(f"{form}, but raised {problem!r}") from problem
    if not isinstance(fitted, Tensor) or fitted.shape != values.shape:
        got = list(fitted.shape) if isinstance(fitted, Tensor) else type(fitted).__name__
        raise OneopError(f"{form}, but gave {got} for {list(values.shape)}")
    return fitted.to(values.dtype).contiguous()


def _is_interval(written: Any) -> bool:
    is_pair = isinstance(written, tuple | list) and len(written) == 2
    has_numbers = is_pair and all(isinstance(end, int | float) for end in written)
    return has_numbers and written[0] <= written[1]


def parse(operator: Operator, name: str, written: Any) -> Domain:
    domain: Domain | None = None
    if callable(written):
        domain = functools.partial(_apply, f"{operator.qualified_name}: {name}", written)
    elif isinstance(written, str):
        found = _INDICES.fullmatch(written)
        domain = _indices(operator, *found.groups()) if found else _NAMED.get(written)
    elif _is_interval(written):
        domain = Interval(*written)
    if domain is None:
        raise OneopError(
            f"{operator.qualified_name}: {name}: a domain is {_SPELLINGS}, got {written!r}"
        )
    return domain
