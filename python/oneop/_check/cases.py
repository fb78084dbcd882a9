"""Calls on which to try an operator: its reference's examples, or ones made from its signature."""

import contextlib
import itertools
import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from oneop._check import solver
from oneop._check.solver import Form, Shape, Solution, System
from oneop._core.abi import MAX_RANK, Flag, Kind
from oneop._core.table import Attribute, Operator
from oneop._errors import OneopError
from oneop._hosts.torch.binding import Binding
from oneop._hosts.torch.fake import dtype_name

# For the first input: empty, odd, longer than a vector, and large enough for several threads.
_SHAPES: tuple[Shape, ...] = (
    (), (1,), (0,), (3,), (67,), (1, 1), (0, 3), (3, 0), (2, 3), (3, 4), (5, 33), (2, 3, 5),
    (2, 0, 4), (2, 3, 4, 5), (1, 2, 1, 3, 2), (131, 515), (2, 3, 101, 131), (70001,),
)  # fmt: skip
BENCHMARK_SHAPES: tuple[Shape, ...] = ((16, 64, 56, 56), (4096, 768), (64, 224, 224), (3_000_000,))
_TRIES = 6  # forms tried for one call, of each kind
_STRETCH = 0.2  # the chance that an extent which may broadcast is 1


@dataclass(frozen=True)
class Case:
    operator: Operator
    inputs: tuple[Any, ...]
    attributes: tuple[Any, ...]

    @property
    def size(self) -> int:
        return sum(tensor.numel() for tensor in self.inputs if tensor is not None)

    def map(self, change: Callable[[Tensor], Tensor]) -> "Case":
        inputs = tuple(None if tensor is None else change(tensor) for tensor in self.inputs)
        return Case(self.operator, inputs, self.attributes)

    def for_training(self, binding: Binding) -> "Case":
        """Asks for the gradients that the backward operator gives, or for all if there is none.

        Asking for any other would send the whole backward pass to the reference.
        """
        backward = binding.backward
        ports = () if backward is None else backward.operator.outputs
        served = [port.wired_to for port in ports] or range(len(self.inputs))
        inputs = tuple(
            None if x is None else x.detach().requires_grad_(i in served and x.is_floating_point())
            for i, x in enumerate(self.inputs)
        )
        return Case(self.operator, inputs, self.attributes)

    def __str__(self) -> str:
        def spell(tensor: Tensor | None) -> str:
            if tensor is None:
                return "None"
            strides = "" if tensor.is_contiguous() else f" strides {tensor.stride()}"
            return f"{dtype_name(tensor.dtype)}{list(tensor.shape)}{strides}"

        pairs = zip(self.operator.attributes, self.attributes, strict=True)
        words = [
            *map(spell, self.inputs),
            *(f"{attribute.name}={v!r}" for attribute, v in pairs if v != attribute.default),
        ]
        return f"{self.operator.name}({', '.join(words)})"


def from_keywords(operator: Operator, given: dict[str, Any]) -> Case:
    names = [argument.name for argument in operator.arguments]
    if unknown := given.keys() - set(names):
        raise OneopError(
            f"{operator.qualified_name}: an example names "
            f"{sorted(unknown)}, but the arguments are {names}"
        )
    attributes = []
    for attribute in operator.attributes:
        value = given.get(attribute.name, attribute.default)
        if attribute.kind in (Kind.INTS, Kind.FLOATS) and value is not None:
            value = list(value) if isinstance(value, list | tuple) else [value]
        attributes.append(value)
    return Case(
        operator, tuple(given.get(port.name) for port in operator.inputs), tuple(attributes)
    )


def _values(attribute: Attribute) -> list[Any]:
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


def _random_tensor(dtype: str, shape: Shape) -> Tensor:
    kind = getattr(torch, dtype)
    if kind.is_floating_point:
        return (torch.randn(shape, dtype=torch.float64) * 2).to(kind)
    return torch.randint(0, 2 if dtype == "bool" else 5, shape).to(kind)


def _distance(form: Form, rank: int) -> int:
    """How far the form is from having every input present, and of this rank."""
    return sum(99 if other is None else abs(other - rank) for other in form.ranks)


class _Sampler:
    """Chooses calls that an operator accepts. A large one has a tensor of `large` elements."""

    def __init__(self, operator: Operator, large: int) -> None:
        self.operator, self.large, self.rng = operator, large, random.Random(0)
        self.dtypes = operator.inputs[0].dtypes  # float32 comes first
        self.values = [_values(attribute) for attribute in operator.attributes]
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
            if solution and max(solution.sizes) <= 8 * self.large:
                return solution
        return None

    def _modest(self, system: System, fixed: dict[str, int]) -> Solution | None:
        """Small extents beside the fixed ones. They repeat only if there are too many."""
        small = self._small(system)
        repeating = {name: min(extent, 2) for name, extent in small.items()}
        return self._solve(system, small | fixed, repeating | fixed)

    def beside(self, first: Shape, dtype: str, vary: bool) -> Solution | None:
        """A call whose first input has this shape. Unless varied, the others are like it."""
        forms = [form for form in self.forms if form.ranks[0] == len(first)]
        is_large = math.prod(first) > self.large // 2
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

    def grown(self, form: Form, dtype: str, output: bool) -> Solution | None:
        """Scales extents until some tensor is large, or only the first output's until that is."""
        best = None
        for system in self._systems([form], dtype, vary=False):
            names = solver.unknowns(system.outputs[0].shape) if output else system.unknowns
            small, scale = self._small(system), 1.0
            while names and scale < self.large:
                wishes = small | {name: int(small[name] * scale) for name in names}
                best = self._solve(system, wishes) or best
                if best and (best.sizes[0] if output else max(best.sizes)) >= self.large:
                    break
                scale *= 1 + 0.5 / len(names)
            if best:
                break
        return best

    def varied(self, form: Form, dtype: str, fixed: dict[str, int]) -> Solution | None:
        """A call with these ranks and extents, and random attributes."""
        systems = self._systems([form], dtype, vary=True)
        return next(filter(None, (self._modest(system, fixed) for system in systems)), None)

    def solutions(self, shapes: tuple[Shape, ...]) -> Iterator[Solution | None]:
        """The whole spread, with None for each call that the rule leaves no room for."""
        dtypes, has_large = self.dtypes, False
        calls = [(shape, dtype, dtype != dtypes[0]) for shape in shapes for dtype in dtypes]
        if self.operator.attributes or len(self.operator.inputs) > 1:
            calls += [(shape, dtypes[0], True) for shape in shapes]
        for call in calls:
            solution = self.beside(*call)
            has_large |= solution is not None and max(solution.sizes) > self.large // 2
            yield solution

        # The shapes above may not suit the rule, and do not reach the other inputs' own extents.
        systems = [System(self.operator, form) for form in self.forms]
        plain = [(system, self._modest(system, {})) for system in systems]
        solvable = [system for system, solution in plain if solution]
        if not solvable:
            return
        fullest = min(solvable, key=lambda system: _distance(system.form, 4))
        form, names = fullest.form, fullest.unknowns
        if not has_large:
            yield from (self.grown(form, dtype, output=False) for dtype in dtypes)
        if not has_large or len(names) > (form.ranks[0] or 0):
            yield self.grown(form, dtypes[0], output=True)
        yield from (solution for _, solution in plain)
        yield self._modest(fullest, dict.fromkeys(names, 1))
        for name in names:
            yield from (self._modest(fullest, {name: extent}) for extent in (0, 1, 67))
            yield from (self.varied(form, dtype, {name: 33}) for dtype in dtypes)


def generated(operator: Operator, shapes: tuple[Shape, ...] = _SHAPES) -> Iterator[Case]:
    """Calls whose first input has one of these shapes, then others, starting with any as large."""
    sampler = _Sampler(operator, large=max(map(math.prod, shapes)))
    for inputs, attributes, _ in filter(None, sampler.solutions(shapes)):
        tensors = (given and _random_tensor(given.dtype, tuple(given.shape)) for given in inputs)
        yield Case(operator, tuple(tensors), attributes)


def _sliced(tensor: Tensor) -> Tensor:
    if tensor.dim() == 0:
        return tensor
    wider = tensor.new_zeros((*tensor.shape[:-1], 2 * tensor.shape[-1] + 1))
    return wider[..., 1::2].copy_(tensor)


def _reordered(tensor: Tensor) -> Tensor:
    """Channels-last where there are channels, and otherwise transposed."""
    if tensor.dim() < 2:
        return tensor
    axis = int(tensor.dim() > 3)
    return tensor.movedim(axis, -1).contiguous().movedim(-1, axis)


def _expanded(tensor: Tensor) -> Tensor:
    """Empty tensors are left alone: even a clone would keep the stride 0 that gradcheck refuses."""
    return tensor[:1].expand(tensor.shape) if tensor.numel() > 1 else tensor


def for_operator(binding: Binding) -> list[Case]:
    """Smallest first, so that the first failure is the smallest."""
    torch.manual_seed(0)
    operator, reference = binding.operator, binding.reference
    changes = [_sliced, _reordered]
    if reference is not None and reference.examples is not None:
        cases = [from_keywords(operator, keywords) for keywords in reference.examples()]
    else:
        cases = list(generated(operator))
        changes.append(_expanded)  # this changes values, which an example may depend on
    if not cases:
        raise OneopError(
            f"{operator.qualified_name}: found no arguments that it accepts. "
            f"Give some with {operator.name}_examples() in reference.py"
        )
    strided = (case.map(change) for case in cases for change in changes)
    return sorted(
        {str(case): case for case in (*strided, *cases)}.values(),
        key=lambda case: (case.size, len(str(case))),
    )
