"""Chooses the shapes, dtypes and attributes of calls that an operator accepts."""

import contextlib
import functools
import itertools
import math
import random
from collections.abc import Callable, Iterator
from typing import Any

from oneop._check import solver
from oneop._check.hints import Hints
from oneop._check.solver import Form, Shape, Solution, System
from oneop._core.abi import MAX_RANK, Flag, Kind
from oneop._core.table import Attribute, Operator

# For the first input: empty, odd, and longer than a vector.
_SHAPES: tuple[Shape, ...] = (
    (), (1,), (0,), (3,), (67,), (1, 1), (0, 3), (3, 0), (2, 3), (3, 4), (5, 33), (2, 3, 5),
    (2, 0, 4), (2, 3, 4, 5), (1, 2, 1, 3, 2),
)  # fmt: skip
# Enough for several threads.
_LARGE_SHAPES: tuple[Shape, ...] = ((131, 515), (2, 3, 101, 131), (70001,))
_LARGE = max(map(math.prod, _LARGE_SHAPES))  # elements
# On both sides of each width that a vector, a warp or a block may have.
_WIDTHS = tuple(2**power + step for power in range(2, 9) for step in (-1, 0, 1))
# Each is about four times the last, so that what is slow on one is not tried on the next.
LONG = (1025, 4099, 16411, 70001)
_ROWS = 29
_MODERATE = 6000  # elements. Up to here, a call's cost is nearly all Python's
_TRIES = 6  # forms tried for one call, of each kind
_STRETCH = 0.2  # the chance that an extent which may broadcast is 1


def _usual_values(attribute: Attribute) -> list[Any]:
    """Values to try, the default first."""
    default, length = attribute.default, attribute.length or 2
    required = Flag.REQUIRED in attribute.flags
    others: dict[Kind, list[Any]] = {
        # Only the author knows what a free-form string means, so its default is left alone.
        Kind.STRING: list(attribute.choices) or (["text"] if required else []),
        Kind.BOOL: [False, True],
        Kind.INT: [1, 2, 3, 0, -1],
        Kind.INTS: [list(range(2, 2 + length)), [1] * length],
        Kind.FLOATS: [[0.5] * (attribute.length or 1), [0.25 * (i + 1) for i in range(length)]],
        Kind.FLOAT: [default / 2, default * 3]
        if isinstance(default, float) and default
        else [0.5, 2.0],
    }
    return ([] if required else [default]) + others[attribute.kind]


def _values(operator: Operator, position: int, hints: Hints) -> list[Any]:
    """The examples' come first, since only they may be right for an attribute with no default."""
    attribute = operator.attributes[position]
    if attribute.name in hints.attributes:
        return hints.attributes[attribute.name]
    shown = [example.attributes[position] for example in hints.examples]
    usual = _usual_values(attribute)
    values = shown + usual if Flag.REQUIRED in attribute.flags else usual + shown
    return list({repr(value): value for value in values}.values())


def _distance(form: Form, rank: int) -> int:
    """How far the form is from having every input present, and of this rank."""
    return sum(99 if other is None else abs(other - rank) for other in form.ranks)


class Sampler:
    def __init__(self, operator: Operator, hints: Hints) -> None:
        self.operator, self.hints, self.rng = operator, hints, random.Random(0)
        self.dtypes = operator.inputs[0].dtypes  # float32 comes first
        self.values = [_values(operator, i, hints) for i in range(len(operator.attributes))]
        self.forms = solver.forms(operator, self.values)

    def _systems(
        self, forms: list[Form], dtype: str, vary: bool, first: Shape | None = None
    ) -> Iterator[System]:
        """Some to try in turn: with default or random choices, then forms as they were found."""
        rng, ports = self.rng, self.operator.inputs

        def restyled(form: Form, pick: Callable[[Any], Any]) -> Form:
            dtypes = {port.variable: pick(port.dtypes) for port in ports}
            return Form(form.ranks, tuple(map(pick, self.values)), dtypes)

        if vary:
            tries = [restyled(rng.choice(forms), rng.choice) for _ in range(_TRIES)]
        else:
            tries = [restyled(forms[0], lambda options: options[0])]
        for form in (*tries, *forms[:_TRIES]):
            typed = form._replace(dtypes=form.dtypes | {ports[0].variable: dtype})
            with contextlib.suppress(ValueError):
                yield System(self.operator, typed, first, lambda: vary and rng.random() < _STRETCH)

    def _small(self, system: System) -> dict[str, int]:
        """A different extent for each unknown, so that swapped axes show: 3, 2, 5, 4..."""
        unused = (i ^ 1 for i in itertools.count(2) if i ^ 1 not in system.extents)
        extents = list(itertools.islice(unused, len(system.unknowns)))
        self.rng.shuffle(extents)
        return dict(zip(system.unknowns, extents, strict=True))

    def _solve(self, system: System, *wishes: dict[str, int]) -> Solution | None:
        """Follows the first of the wishes that leads to tensors of a bearable size."""
        for wish in wishes:
            solution = system.solve(wish, self.rng)
            if solution and max(solution.sizes) <= 8 * _LARGE:
                return solution
        return None

    def _modest(self, system: System, fixed: dict[str, int]) -> Solution | None:
        """Small extents beside the fixed ones. They repeat only if there are too many."""
        small = self._small(system)
        repeating = {name: min(extent, 2) for name, extent in small.items()}
        return self._solve(system, small | fixed, repeating | fixed)

    def _beside(self, first: Shape, dtype: str, vary: bool) -> Solution | None:
        """A call whose first input has this shape. Unless varied, the others are like it."""
        forms = [form for form in self.forms if form.ranks[0] == len(first)]
        is_large = math.prod(first) > _LARGE // 2
        if is_large:  # further axes would multiply the size
            higher = range(len(first) + 1, MAX_RANK + 1)
            forms = [form for form in forms if set(form.ranks).isdisjoint(higher)] or forms
        forms.sort(key=lambda form: _distance(form, len(first)))
        for system in self._systems(forms, dtype, vary, first) if forms else ():
            longer = None
            if is_large and not vary and system.unknowns:
                # The other extents multiply the work, so together they come to about 67.
                small = self._small(system)
                scale = max(67 / math.prod(small.values()), 1) ** (1 / len(small))
                longer = self._solve(system, {name: round(small[name] * scale) for name in small})
            if solution := longer or self._modest(system, {}):
                return solution
        return None

    def _grown(self, form: Form, dtype: str, output: bool) -> Solution | None:
        """Scales extents until some tensor is large, or only the first output's until that is."""
        best = None
        for system in self._systems([form], dtype, vary=False):
            names = solver.unknowns(system.outputs[0].shape) if output else system.unknowns
            small, scale = self._small(system), 1.0
            while names and scale < _LARGE:
                wishes = small | {name: int(small[name] * scale) for name in names}
                best = self._solve(system, wishes) or best
                if best and (best.sizes[0] if output else max(best.sizes)) >= _LARGE:
                    break
                scale *= 1 + 0.5 / len(names)
            if best:
                break
        return best

    def _varied(self, form: Form, dtype: str, fixed: dict[str, int]) -> Solution | None:
        """A call with these ranks and extents, and random attributes."""
        systems = self._systems([form], dtype, vary=True)
        return next(filter(None, (self._modest(system, fixed) for system in systems)), None)

    @functools.cached_property
    def _solvable(self) -> list[tuple[System, Solution]]:
        """Each form that has a small call, with that call."""
        systems = (System(self.operator, form) for form in self.forms)
        found = ((system, self._modest(system, {})) for system in systems)
        return [(system, solution) for system, solution in found if solution]

    def fullest(self, rank: int) -> System | None:
        """The form with the most inputs, and ranks nearest to this one."""
        systems = (system for system, _ in self._solvable)
        return min(systems, key=lambda system: _distance(system.form, rank), default=None)

    @functools.cached_property
    def _typical(self) -> System | None:
        """The form of the example with the most inputs and axes, or else one with rows."""
        shown = [
            tuple(None if tensor is None else tensor.dim() for tensor in example.inputs)
            for example in self.hints.examples
        ]
        systems = [system for system, _ in self._solvable if system.form.ranks in shown]
        return min(systems, key=lambda system: _distance(system.form, 4), default=self.fullest(2))

    def spread(self) -> Iterator[Solution | None]:
        """Calls of every form and dtype, with None for each that the rule leaves no room for."""
        first, *others = dtypes = self.dtypes
        for turn, shape in enumerate(_SHAPES):
            yield self._beside(shape, first, vary=False)
            varied = [*others, *[first] * (len(self.operator.arguments) > 1)]
            for dtype in varied[turn % 2 :: 2] if len(varied) > 4 else varied:
                yield self._beside(shape, dtype, vary=True)
        large = {shape: self._beside(shape, first, vary=False) for shape in _LARGE_SHAPES}
        yield from large.values()
        fitting = [shape for shape, solution in large.items() if solution]
        for dtype, shape in zip(others, itertools.cycle(fitting), strict=False):
            yield self._beside(shape, dtype, vary=True)
        has_large = any(found and max(found.sizes) > _LARGE // 2 for found in large.values())

        # The shapes above may not suit the rule, and do not reach the other inputs' own extents.
        if (fullest := self.fullest(4)) is None:
            return
        form, names = fullest.form, fullest.unknowns
        if not has_large:
            yield from (self._grown(form, dtype, output=False) for dtype in dtypes[:4])
        if not has_large or len(names) > (form.ranks[0] or 0):
            yield self._grown(form, first, output=True)
        yield from (solution for _, solution in self._solvable)
        yield self._modest(fullest, dict.fromkeys(names, 1))
        for name, dtype in zip(names, itertools.cycle(dtypes), strict=False):
            yield from (self._modest(fullest, {name: extent}) for extent in (0, 1, 67))
            yield self._varied(form, dtype, {name: 33})

    def _along(self, form: Form, dtype: str, name: str, length: int) -> Solution | None:
        """One axis has this length. The others are short, and beside a long one mostly 1."""
        for system in self._systems([form], dtype, vary=False):
            others = [other for other in system.unknowns if other != name]
            wishes = dict.fromkeys(others, 1 if length in LONG else 2)
            wishes |= dict(zip(reversed(others), (2,) if length in LONG else (3,), strict=False))
            if solution := self._solve(system, wishes | {name: length}):
                return solution
        return None

    def lengths(self) -> Iterator[Solution | None]:
        """Each axis in turn is around each vector's width, and then long."""
        typical, fullest = self._typical, self.fullest(4)
        if typical is None or fullest is None:
            return
        first, *others = self.dtypes
        halves = [dtype for dtype in others if dtype.endswith("float16")]
        innermost = solver.unknowns([x.shape[-1] for x in typical.inputs if x and x.shape])
        for turn, name in enumerate(typical.unknowns):
            along = functools.partial(self._along, typical.form, name=name)
            # Vectors mostly lie along a last axis, so the others get fewer lengths.
            widths = _WIDTHS if name in innermost else _WIDTHS[turn % 2 :: 2]
            yield from (along(first, length=length) for length in (*widths, *LONG))
            for number, length in enumerate(widths if others else ()):
                # Each dtype in turn is below, at and above a width.
                yield along(others[(number + number // 3) % len(others)], length=length)
            yield from (along(dtype, length=LONG[0]) for dtype in halves or others[:2])
            for dtype in halves:  # a sum in bfloat16 stops growing eight times sooner
                yield along(dtype, length=LONG[-2 if dtype == "bfloat16" else -1])
        if fullest.form.ranks != typical.form.ranks:  # for the axes that only more ranks have
            middle = fullest.unknowns[1:-1]
            for name, length in itertools.product(middle, (17, 257, *LONG)):
                yield self._along(fullest.form, first, name, length)

    def _with_rows(self, system: System, length: int) -> Solution | None:
        """The first input's last axis has about this length, if it is free. Where there is room it
        has many rows, since a fault may need some luck in one of them."""
        first = system.inputs[0]
        assert first is not None
        names = solver.unknowns(first.shape)
        fixed = dict.fromkeys(names[-1:], length)
        small = self._small(system)
        shortest = {name: 2 + extent % 2 for name, extent in small.items()}
        for others, rows in ((small, _ROWS), (small, 7), (shortest, 7), (shortest, 2)):
            many = dict.fromkeys(names[:1], rows if len(names) > 1 else rows * 11)
            solution = self._solve(system, others | fixed | many)
            if solution and sum(solution.sizes) < _MODERATE:
                return solution
        return self._modest(system, fixed)

    def smallest(self) -> Solution | None:
        """A call whose values fit in a message."""
        if self._typical is None:
            return None
        twos = dict.fromkeys(self._typical.unknowns, 2)
        return self._solve(self._typical, twos | dict.fromkeys(list(twos)[-1:], 3))

    def moderate(self) -> Iterator[Solution | None]:
        """Calls with room for hard values: with the defaults, then of each dtype with others."""
        if self._typical is None:
            return
        form = self._typical.form
        varied = [*self.dtypes[1:], *self.dtypes[:1] * (2 if self.operator.attributes else 0)]
        for dtype, vary in ((self.dtypes[0], False), *((dtype, True) for dtype in varied)):
            systems = self._systems([form], dtype, vary)
            yield next(filter(None, (self._with_rows(system, 37) for system in systems)), None)
