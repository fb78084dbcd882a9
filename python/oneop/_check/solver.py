"""Finds arguments that a shape rule accepts: ranks by search, and extents from its requirements."""

import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from oneop._core.abi import MAX_RANK, Flag, Operation
from oneop._core.table import Described, Operator

Shape = tuple[int, ...]
# An int, the name of an unknown extent, or (operation, term, term). A requirement is a term whose
# value is the amount by which it is missed.
Term = Any
# For each input, attribute and dtype variable, a position in the list of its options.
_Choices = tuple[int, ...]

_USUAL_RANKS = range(6)  # where any rank will do, higher ones are left out
_MAX_FORMS = 128
_MAX_TRACES = 4000
_MAX_REPAIRS = 200  # traces spent on one refused call
_MAX_MOVES = 24  # changes of an extent in one solution

_ARITHMETIC: dict[Operation, Callable[[int, int], int]] = {
    Operation.ADD: lambda a, b: a + b,
    Operation.SUBTRACT: lambda a, b: a - b,
    Operation.MULTIPLY: lambda a, b: a * b,
    # A separate requirement keeps each divisor positive.
    Operation.FLOOR_DIVIDE: lambda a, b: a // max(b, 1),
    Operation.CEIL_DIVIDE: lambda a, b: -(-a // max(b, 1)),
    Operation.MIN: min,
    Operation.MAX: max,
    Operation.EQUAL: lambda a, b: abs(a - b),
    Operation.AT_MOST: lambda a, b: max(a - b, 0),
}


def _evaluate(term: Term, values: dict[str, int]) -> int:
    if isinstance(term, tuple):
        return _ARITHMETIC[term[0]](_evaluate(term[1], values), _evaluate(term[2], values))
    return values[term] if isinstance(term, str) else term


def _leaves(term: Term) -> list[Term]:
    return _leaves(term[1]) + _leaves(term[2]) if isinstance(term, tuple) else [term]


def unknowns(terms: Sequence[Term]) -> list[str]:
    leaves = (leaf for term in terms for leaf in _leaves(term))
    return list(dict.fromkeys(leaf for leaf in leaves if isinstance(leaf, str)))


class Form(NamedTuple):
    """A call without its extents."""

    ranks: tuple[int | None, ...]  # None for an absent input
    attributes: tuple[Any, ...]
    dtypes: dict[str, str]  # by variable


class Solution(NamedTuple):
    inputs: list[Described | None]
    attributes: tuple[Any, ...]
    sizes: list[int]  # in elements: of the outputs, then of the inputs that are present


def _trace(
    operator: Operator, form: Form, first: Shape | None, stretch: Callable[[], bool]
) -> tuple[list[Described | None], list[Described], list[Term]]:
    """Runs the rule on unknown extents, for its inputs, outputs and requirements."""
    requirements: list[Term] = []

    def record(operation: Operation, a: Term, b: Term, _violation: str) -> Term:
        if operation == Operation.BROADCAST:
            for one, other in ((b, a), (a, b)):
                if isinstance(one, str) and stretch():
                    requirements.append((Operation.EQUAL, one, 1))
                    return other
            requirements.append((Operation.EQUAL, a, b))
            return a
        if operation in (Operation.EQUAL, Operation.AT_MOST):
            requirements.append((operation, a, b))
        elif operation in (Operation.FLOOR_DIVIDE, Operation.CEIL_DIVIDE):
            requirements.append((Operation.AT_MOST, 1, b))
        return (operation, a, b)

    inputs = [
        None
        if rank is None
        else Described(form.dtypes[port.variable], [f"{port.name}[{i}]" for i in range(rank)])
        for port, rank in zip(operator.inputs, form.ranks, strict=True)
    ]
    if first is not None:
        inputs[0] = Described(form.dtypes[operator.inputs[0].variable], first)
    return inputs, operator.infer(inputs, form.attributes, record), requirements


class System:
    """A form's extents as terms in the fewest unknowns, and what the rule still requires of those.

    `first` fixes the first input's shape. `stretch` says, for an extent that may broadcast, whether
    to make it 1. Raises ValueError if the rule refuses the call whatever the unknowns are.
    """

    def __init__(
        self,
        operator: Operator,
        form: Form,
        first: Shape | None = None,
        stretch: Callable[[], bool] = lambda: False,
    ) -> None:
        self.operator, self.form = operator, form
        self._definitions: dict[str, Term] = {}
        inputs, outputs, requirements = _trace(operator, form, first, stretch)
        remaining = [requirement for requirement in requirements if not self._define(requirement)]
        self._requirements = list(dict.fromkeys(map(self._substitute, remaining)))
        self.inputs = [given and self._substituted(given) for given in inputs]
        self.outputs = [self._substituted(output) for output in outputs]
        tensors = filter(None, (*self.inputs, *self.outputs))
        self.extents = list(dict.fromkeys(term for tensor in tensors for term in tensor.shape))
        self.unknowns = unknowns(self.extents)

    def _substitute(self, term: Term) -> Term:
        if isinstance(term, tuple):
            return (term[0], self._substitute(term[1]), self._substitute(term[2]))
        return self._substitute(self._definitions[term]) if term in self._definitions else term

    def _substituted(self, tensor: Described) -> Described:
        return Described(tensor.dtype, [self._substitute(term) for term in tensor.shape])

    def _define(self, requirement: Term) -> bool:
        """Eliminates an unknown, if the requirement says what it equals."""
        relation, a, b = self._substitute(requirement)
        if relation == Operation.EQUAL:
            for name, term in ((a, b), (b, a)):
                if isinstance(name, str) and name not in _leaves(term):
                    self._definitions[name] = term
                    return True
        return a == b

    def solve(self, wishes: dict[str, int], rng: random.Random) -> Solution | None:
        """Finds extents near the wished ones, with nothing empty unless an input asks for it."""
        least = int(0 not in wishes.values() and 0 not in self.extents)
        bounds = [(Operation.AT_MOST, least, term) for term in self.extents if unknowns([term])]
        values = _satisfy([*self._requirements, *bounds], wishes, least, rng)
        if values is None:
            return None
        inputs = [
            given and Described(given.dtype, tuple(_evaluate(term, values) for term in given.shape))
            for given in self.inputs
        ]
        try:
            outputs = self.operator.infer(inputs, self.form.attributes)
        except ValueError:
            return None
        sizes = [math.prod(tensor.shape) for tensor in (*outputs, *inputs) if tensor]
        return Solution(inputs, self.form.attributes, sizes)


def _moves(
    requirement: Term, values: dict[str, int], constants: set[int]
) -> Iterator[dict[str, int]]:
    """Changes of one unknown that may meet a bound, a sum, a product or a divisibility."""
    a, b = (_evaluate(side, values) for side in requirement[1:])
    factors = {*constants, *(values[name] for name in unknowns([requirement]))} - {0}
    for name in unknowns([requirement]):
        now = values[name]
        candidates = {*range(9), *range(now - 4, now + 5), now + a - b, now + b - a}
        candidates |= {now * a // max(b, 1), now * b // max(a, 1), -(-now * a // max(b, 1))}
        for near, factor in itertools.product((now, now + b - a), factors):
            candidates |= {(near // factor + i) * factor for i in range(3)}
        yield from (values | {name: value} for value in sorted(candidates - {now}))


def _satisfy(
    requirements: list[Term], wishes: dict[str, int], least: int, rng: random.Random
) -> dict[str, int] | None:
    """A local search that mends one requirement at a time. No unknown goes below `least`."""

    def missed(values: dict[str, int]) -> list[Term]:
        return [requirement for requirement in requirements if _evaluate(requirement, values)]

    def cost(values: dict[str, int], related: list[str]) -> tuple[float, ...]:
        # An extent of 0 or 1, or two that are equal, would hide a wrong index.
        distinct = {values[name] for name in related} - {0, 1}
        distance = sum(abs(math.log((values[name] + 1) / (wishes[name] + 1))) for name in wishes)
        return len(missed(values)), -len(distinct), -len(set(values.values())), distance

    constants = {leaf for term in requirements for leaf in _leaves(term) if isinstance(leaf, int)}
    values = wishes
    for _ in range(_MAX_MOVES):
        if not (unmet := missed(values)):
            return values
        requirement = rng.choice(unmet)
        if not (related := unknowns([requirement])):
            return None
        moves = [
            move for move in _moves(requirement, values, constants) if min(move.values()) >= least
        ]
        mended = [move for move in moves if not _evaluate(requirement, move)]
        values = min(mended, key=lambda move: cost(move, related)) if mended else rng.choice(moves)
    return None


@dataclass
class _Search:
    """Walks over forms, changing whichever argument the rule's error names."""

    operator: Operator
    options: list[Sequence[Any]]
    variables: list[str]
    errors: dict[_Choices, str | None] = field(default_factory=dict)
    visited: set[_Choices] = field(default_factory=set)

    def form(self, choices: _Choices) -> Form:
        chosen = (options[i] for options, i in zip(self.options, choices, strict=True))
        ranks = tuple(itertools.islice(chosen, len(self.operator.inputs)))
        attributes = tuple(itertools.islice(chosen, len(self.operator.attributes)))
        return Form(ranks, attributes, dict(zip(self.variables, chosen, strict=True)))

    def culprit(self, choices: _Choices) -> str | None:
        """The name that opens the rule's error, or None if it accepts."""
        if choices not in self.errors:
            self.errors[choices] = None
            try:
                _trace(self.operator, self.form(choices), None, lambda: False)
            except ValueError as error:
                message = str(error).removeprefix(f"{self.operator.qualified_name}: ")
                self.errors[choices] = message.partition(":")[0]
        return self.errors[choices]

    def variants(self, choices: _Choices, position: int, any_rank: bool = False) -> list[_Choices]:
        is_rank = position < len(self.operator.inputs)
        return [
            (*choices[:position], i, *choices[position + 1 :])
            for i, option in enumerate(self.options[position])
            if any_rank or not is_rank or option is None or option in _USUAL_RANKS
        ]

    def neighbours(self, choices: _Choices) -> list[_Choices]:
        return [other for i in range(len(choices)) for other in self.variants(choices, i)]

    def repair(self, start: _Choices) -> _Choices | None:
        """The first accepted choices to which the errors lead, among those not yet visited."""
        names = [argument.name for argument in self.operator.arguments]
        pending, limit = [start], len(self.visited) + _MAX_REPAIRS
        while pending and len(self.visited) < limit:
            if (choices := pending.pop()) in self.visited:
                continue
            self.visited.add(choices)
            if (name := self.culprit(choices)) is None:
                return choices
            if name in names:
                position = names.index(name)
                highest = self.variants(choices, position)[_USUAL_RANKS[-2] : len(_USUAL_RANKS)]
                any_rank = any(self.culprit(other) == name for other in highest)
                pending += reversed(self.variants(choices, position, any_rank))
        return None


def forms(operator: Operator, attributes: Sequence[Sequence[Any]]) -> list[Form]:
    """Accepted forms that show each combination of ranks, each attribute value and each dtype.

    `attributes` has the values to try for each attribute, the preferred one first.
    """
    rng, count = random.Random(0), len(operator.inputs)
    dtypes = {port.variable: port.dtypes for port in operator.inputs}
    ranks = [
        [*range(MAX_RANK + 1), *[None] * (i > 0 and Flag.OPTIONAL in port.flags)]
        for i, port in enumerate(operator.inputs)
    ]
    search = _Search(operator, [*ranks, *attributes, *dtypes.values()], list(dtypes))
    defaults = (0,) * (len(search.options) - count)
    seeds = [(rank,) * count + defaults for rank in _USUAL_RANKS]
    pending: list[_Choices] = []
    found: list[Form] = []
    shown: set[tuple[int, Any]] = set()
    for _ in range(4 * _MAX_TRACES):
        if len(found) == _MAX_FORMS or len(search.errors) > _MAX_TRACES:
            break
        if seeds:
            start = seeds.pop(0)
        elif pending:
            start = pending.pop(rng.randrange(len(pending)))
        elif found:
            break
        else:  # the errors name an argument that is not the one to change
            start = rng.choice(search.neighbours(rng.choice(list(search.errors))))
        if (choices := search.repair(start)) is not None:
            traits = {(-1, choices[:count]), *enumerate(choices[count:])}
            if not traits <= shown:
                shown |= traits
                found.append(search.form(choices))
                pending += search.neighbours(choices)
    return found
