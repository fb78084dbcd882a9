"""Fills a call's inputs with values of some kind, within the domains that the author declared."""

import math
from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from oneop._check import domains, values
from oneop._check.cases import Case
from oneop._check.hints import Hints
from oneop._check.solver import Solution
from oneop._check.values import Values
from oneop._core.table import Operator
from oneop._hosts.torch import fake

_USUAL_END = 100  # of ordinary integers, unless the dtype is small enough to be covered whole


def blank(operator: Operator, solution: Solution) -> Case:
    """A call whose inputs are all zero."""
    inputs = tuple(
        given and torch.zeros(tuple(given.shape), dtype=getattr(torch, given.dtype))
        for given in solution.inputs
    )
    return Case(operator, inputs, solution.attributes)


def _numbers(case: Case) -> list[float]:
    """Those among its attributes."""
    lists = (value if isinstance(value, list) else [value] for value in case.attributes)
    items = (item for items in lists for item in items)
    return [item for item in items if isinstance(item, int | float) and abs(item) < 1e9]


class Drawer:
    """Draws for calls that have the shapes and attributes of `case`."""

    def __init__(self, case: Case, hints: Hints) -> None:
        self.case, self.hints, self.ports = case, hints, case.operator.inputs
        outputs = fake.infer(case.operator, case.inputs, case.attributes)
        pairs = zip((*self.ports, *case.operator.outputs), (*case.inputs, *outputs), strict=True)
        self.shapes = {port.name: tensor.shape for port, tensor in pairs if tensor is not None}
        extents = {extent for shape in self.shapes.values() for extent in shape}
        counts = {number for number in _numbers(case) if isinstance(number, int)}
        # An index may have to stay below any of these.
        self.ends = sorted(end for end in {1, *extents, *counts} if end > 0)
        self.positions = [i for i, x in enumerate(case.inputs) if x is not None and x.numel()]

    def _interval(self, position: int) -> domains.Interval | None:
        domain = self.hints.domains.get(self.ports[position].name)
        if isinstance(domain, domains.Indices):
            return domain.interval(self.case.arguments, self.shapes)
        return domain if isinstance(domain, domains.Interval) else None

    def _confined(self, case: Case, drawn: dict[int, Tensor]) -> Case:
        """Functions come last, and each sees what those before it have done."""
        for i, tensor in drawn.items():
            interval, tensor = self._interval(i), values.cast(tensor, case.inputs[i].dtype)
            case = case.variant({i: interval.confine(tensor) if interval else tensor})
        for i in drawn:
            if callable(function := self.hints.domains.get(self.ports[i].name)):
                case = case.variant({i: function(case.inputs[i], case.arguments)})
        return case

    def _ordinary(self, i: int, floats: Values, least: int, ends: Sequence[int]) -> Tensor:
        like = self.case.inputs[i]
        if like.is_floating_point():
            return floats.draw(like, ())
        if like.dtype == torch.bool:
            return torch.randint(2, like.shape)
        if (interval := self._interval(i)) and len(interval.ends) == 2:
            return values.integers(like, math.ceil(interval.least), [int(interval.most) + 1])
        if like.itemsize <= 2 and _USUAL_END in ends:
            ends = [torch.iinfo(like.dtype).max + 1]
        return values.integers(like, least, ends)

    def _drawn(self, floats: Values, least: int, ends: Sequence[int]) -> Case:
        drawn = {i: self._ordinary(i, floats, least, ends) for i in self.positions}
        origin = "" if floats is values.ORDINARY else f"with {floats.name}"
        return self._confined(self.case, drawn).but(values=floats, origin=origin)

    def ordinary(self, floats: Values = values.ORDINARY) -> Iterator[Case]:
        """Calls to try until one is accepted. Integers with no domain may be indices, so each call
        has smaller ones than the last. They may also be divisors, so the last has no zero."""
        tensors = [self.case.inputs[i] for i in self.positions]
        ranges = [(0, sorted({*self.ends[1:], _USUAL_END}))]
        if any(not x.is_floating_point() and x.dtype != torch.bool for x in tensors):
            ranges += [(0, self.ends[1:n] or [1]) for n in range(len(self.ends), 0, -1)]
            ranges += [(1, [_USUAL_END])]
        return (self._drawn(floats, least, ends) for least, ends in ranges)

    def cautious(self) -> Iterator[Case]:
        """One call, whose integers with no domain would be in range as indices into any axis."""
        shortest = min((n for shape in self.shapes.values() for n in shape if n), default=1)
        yield self._drawn(values.ORDINARY, 0, [shortest])

    def altered(self, case: Case, kind: Values, positions: Iterable[int]) -> Case:
        """The call, with values of this kind in these inputs."""
        drawn = {}
        for i in positions:
            like, interval = case.inputs[i], self._interval(i)
            marks = [*_numbers(case), *(interval.ends if interval else ())]
            if not like.is_floating_point():
                marks = [*map(int, marks), *self.ends, *(end - 1 for end in self.ends)]
            drawn[i] = kind.draw(like, marks)
        names = " and ".join(self.ports[i].name for i in drawn)
        origin = ", ".join(filter(None, [case.origin, f"with {kind.name} in {names}"]))
        declared = all(self.ports[i].name in self.hints.domains for i in drawn)
        promised = case.promised and declared
        return self._confined(case, drawn).but(values=kind, origin=origin, promised=promised)
