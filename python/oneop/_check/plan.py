"""The calls on which to try an operator, smallest first, so that the first failure is small."""

import contextlib
import dataclasses
import enum
import functools
import random
from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor

from oneop._check import drawing, guarded, layouts, shapes, values
from oneop._check.cases import Case
from oneop._check.domains import EmptyDomainError
from oneop._check.hints import Hints
from oneop._check.pace import Pace
from oneop._check.solver import Solution
from oneop._check.witness import Witness
from oneop._core.table import Operator
from oneop._errors import OneopError
from oneop._hosts.torch import fake

_KERNEL_SECONDS = 0.1  # a kernel that is this slow gets no larger call
_MOST_DTYPES = 4  # with more, each gets only a share of the variants


class Role(enum.Flag):
    EXAMPLES = enum.auto()  # the author's, in each dtype and layout
    FORMS = enum.auto()  # each rank, dtype, optional input and attribute
    LENGTHS = enum.auto()  # around each vector's width, and long
    VALUES = enum.auto()  # hard values, and each layout of each input
    USUAL = EXAMPLES | FORMS
    ALL = USUAL | LENGTHS | VALUES


@dataclasses.dataclass
class _Family:
    """A call and its variants, which are drawn when they are first needed."""

    role: Role
    size: int
    draw: Callable[[], Iterator[Case]]
    drawn: list[Case] | None = None


def _relaid(case: Case, changes: dict[int, Callable[[Tensor], Tensor]]) -> Case:
    changed = {i: change(case.inputs[i]) for i, change in changes.items()}
    same_values = layouts.expanded not in changes.values()
    return case.variant(changed, promised=case.promised and same_values)


def _largest_integer(case: Case) -> int:
    integers = (x for x in case.tensors if x.numel() and not x.is_floating_point())
    return max((int(x.long().max()) for x in integers), default=0)


def _outline(case: Case) -> str:
    return repr([case.attributes, *(x is not None and (x.dtype, x.shape) for x in case.inputs)])


def _retyped(example: Case) -> Iterator[Case]:
    """With each dtype variable in each of its other dtypes of the same kind."""
    ports, origin = example.operator.inputs, f"from {example.origin}"
    present = [i for i, tensor in enumerate(example.inputs) if tensor is not None]
    for variable, last in {ports[i].variable: i for i in present}.items():
        now = example.inputs[last].dtype
        for dtype in (getattr(torch, name) for name in ports[last].dtypes):
            if dtype != now and dtype.is_floating_point == now.is_floating_point:
                sharing = (i for i in present if ports[i].variable == variable)
                case = example.variant({i: example.inputs[i].to(dtype) for i in sharing})
                with contextlib.suppress(ValueError):  # the shape rule refuses this mixture
                    fake.infer(case.operator, case.inputs, case.attributes)
                    yield case.but(origin=origin, promised=False)


class Plan:
    """`accepts` says whether the reference takes a case. `has_reference` allows remote values."""

    def __init__(
        self,
        operator: Operator,
        hints: Hints,
        accepts: Callable[[Case], bool],
        has_reference: bool,
        witness: Witness,
    ) -> None:
        self.operator, self.hints, self.witness = operator, hints, witness
        self._accepts, self._has_reference = accepts, has_reference
        self._pace, self._rng = Pace(_KERNEL_SECONDS), random.Random(0)
        self.left_out: list[Case] = []  # because the kernel would be too slow

    # Calls that both the kernel and the reference take.

    def _kernel_takes(self, case: Case) -> bool:
        if "cpu" not in self.operator.devices:
            return True
        try:
            self._pace.run(case.inputs, lambda: guarded.run_once(case))
        except guarded.KernelRefusedError:
            return False
        return True

    def _settled(self, solution: Solution, floats: values.Values) -> Case | None:
        """The first draw that is accepted, or failing that one whose refusal can be judged."""
        blank = drawing.blank(self.operator, solution)
        if self._pace.rules_out(blank.inputs):
            self.left_out.append(blank)
            return None
        first, vouched_for = None, []
        for case in drawing.Drawer(blank, self.hints).ordinary(floats):
            # With examples, an author may have a rule in mind that no signature shows.
            case = case.but(promised=not self.hints.examples)
            self.witness.call(case)
            first = first or case
            if self._accepts(case):
                # Only integers are drawn again, and only large calls need timing.
                is_plain = case.size <= 200 and all(x.is_floating_point() for x in case.tensors)
                if is_plain or self._kernel_takes(case):
                    return case
                vouched_for.append(case)
        # The smallest integers are the likeliest to be valid.
        return min(vouched_for, key=_largest_integer, default=first)

    # Variants of a call.

    def _layouts_of(self, case: Case, position: int) -> list[Callable[[Tensor], Tensor]]:
        """Repeating an item changes the values, which an example or a function may depend on."""
        name = self.operator.inputs[position].name
        is_free = not self.hints.examples and not callable(self.hints.domains.get(name))
        return [*layouts.SAME_VALUES, *[layouts.expanded] * is_free]

    def _mixed_layouts(self, case: Case) -> Iterator[Case]:
        present = [i for i, tensor in enumerate(case.inputs) if tensor is not None]
        yield _relaid(case, {i: self._rng.choice(self._layouts_of(case, i)) for i in present})

    def _each_layout(self, case: Case, singly: bool) -> Iterator[Case]:
        """For all the inputs, and then for one, since a kernel may use another's strides."""
        present = [i for i, tensor in enumerate(case.inputs) if tensor is not None]
        for layout in layouts.SAME_VALUES:
            yield _relaid(case, dict.fromkeys(present, layout))
        for i in present if singly else ():
            yield from (_relaid(case, {i: layout}) for layout in self._layouts_of(case, i))

    def _with_unit_attributes(self, case: Case) -> Case | None:
        """A tie in an input is still a tie after a scale of 1, and not after one of 0.1."""
        attributes = tuple(
            1.0 if isinstance(value, float) and item.name not in self.hints.attributes else value
            for item, value in zip(self.operator.attributes, case.attributes, strict=True)
        )
        if attributes != case.attributes:
            with contextlib.suppress(ValueError):
                fake.infer(self.operator, case.inputs, attributes)
                return case.but(attributes=attributes, promised=False)
        return None

    def _hard_values(self, case: Case, singly: bool) -> Iterator[Case]:
        drawer = drawing.Drawer(case, self.hints)
        by_kind: dict[values.Values, list[int]] = {}
        for i in drawer.positions:
            if not self.hints.only_examples(self.operator.inputs[i].name):
                for kind in values.kinds_for(case.inputs[i].dtype):
                    by_kind.setdefault(kind, []).append(i)
        for kind, positions in by_kind.items():
            if kind.remote and not self._has_reference:
                continue
            groups = [[self._rng.choice(positions)] if kind.alone else positions]
            if singly and len(positions) > 1:
                groups = [[i] for i in positions] + [positions] * (not kind.alone)
            yield from (drawer.altered(case, kind, group) for group in groups)
            if kind.exact and singly and (unit := self._with_unit_attributes(case)):
                yield drawer.altered(unit, kind, positions)

    # Families.

    def _as_written(self, example: Case) -> Iterator[Case]:
        yield example
        yield from self._mixed_layouts(example.but(origin=f"from {example.origin}"))
        written = {_outline(other) for other in self.hints.examples}
        others = [case for case in _retyped(example) if _outline(case) not in written]
        for case in self._rng.sample(others, min(len(others), _MOST_DTYPES - 1)):
            yield from self._mixed_layouts(case) if self._rng.random() < 0.5 else [case]

    def _in_depth(self, case: Case, singly: bool) -> Iterator[Case]:
        yield case.but(thorough=singly or case.size < 50)
        self.witness.call(case)
        if not self._kernel_takes(case):
            return
        yield from self._each_layout(case, singly)
        share = 1 if singly else _MOST_DTYPES / len(self.operator.inputs[0].dtypes)
        yield from (hard for hard in self._hard_values(case, singly) if self._rng.random() < share)

    def _generated(self, role: Role, solution: Solution, singly: bool) -> Iterator[Case]:
        # A sum of positive values grows until an accumulator of a half type stops moving.
        is_half = "16" in "".join(given.dtype for given in solution.inputs if given)
        is_long = role is Role.LENGTHS and max(solution.sizes) >= shapes.LONG[0]
        case = self._settled(solution, values.POSITIVE if is_half and is_long else values.ORDINARY)
        if case is None:
            return
        if role is Role.VALUES:
            yield from self._in_depth(case, singly)
            return
        yield case
        if role is Role.FORMS and case.size > 1 and self._rng.random() < 0.5:
            yield from self._mixed_layouts(case)

    def _families_of(
        self, role: Role, solutions: Iterable[Solution | None], singly: bool = False
    ) -> list[_Family]:
        distinct = {repr(found): found for found in solutions if found}.values()
        return [
            _Family(role, sum(found.sizes), functools.partial(self._generated, role, found, singly))
            for found in distinct
        ]

    @functools.cached_property
    def _families(self) -> list[_Family]:
        examples = self.hints.examples
        found = [
            _Family(Role.EXAMPLES, example.size, functools.partial(self._as_written, example))
            for example in examples
        ]
        has_room = False
        if examples:  # the one that is nearest to a few hundred elements
            chosen = min(examples, key=lambda case: (-len(case.tensors), abs(case.size - 500)))
            has_room = chosen.size > 100
            chosen = chosen.variant({}, origin=f"from {chosen.origin}", promised=False)
            found.append(_Family(Role.VALUES, chosen.size, lambda: self._in_depth(chosen, True)))
        if not any(map(self.hints.only_examples, self.hints.domains)):
            sampler = shapes.Sampler(self.operator, self.hints)
            moderate = list(sampler.moderate())
            found += self._families_of(Role.FORMS, sampler.spread())
            found += self._families_of(Role.LENGTHS, sampler.lengths())
            found += self._families_of(Role.VALUES, moderate[:1], singly=not has_room)
            found += self._families_of(Role.VALUES, [sampler.smallest(), *moderate[1:]])
        if not found:
            raise OneopError(
                f"{self.operator.qualified_name}: found no arguments that it accepts. "
                f"Give some with {self.operator.name}_examples() in reference.py"
            )
        return sorted(found, key=lambda family: family.size)

    def cases(self, roles: Role = Role.ALL) -> Iterator[Case]:
        """Each family has its own seed, so a call is the same whichever others are asked for."""
        for seed, family in enumerate(self._families):
            if family.role not in roles:
                continue
            if family.drawn is None:
                torch.default_generator.manual_seed(seed)
                self._rng.seed(seed)
                drawn: list[Case] = []
                with contextlib.suppress(EmptyDomainError):
                    drawn.extend(family.draw())
                family.drawn = drawn
            yield from family.drawn
