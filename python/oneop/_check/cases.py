"""Calls on which to try an operator: its reference's examples, or ones made from its signature."""

import itertools
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from oneop._core.abi import Flag, Kind
from oneop._core.table import Attribute, Described, Operator
from oneop._errors import OneopError
from oneop._hosts.torch.binding import Binding
from oneop._hosts.torch.fake import dtype_name

Shape = tuple[int, ...]

# Empty, odd, longer than a vector, and large enough for several threads.
_SHAPES: tuple[Shape, ...] = (
    (), (1,), (0,), (3,), (67,), (1, 1), (0, 3), (3, 0), (2, 3), (3, 4), (5, 33), (2, 3, 5),
    (2, 0, 4), (2, 3, 4, 5), (1, 2, 1, 3, 2), (131, 515), (2, 3, 101, 131), (70001,),
)  # fmt: skip
BENCHMARK_SHAPES: tuple[Shape, ...] = ((16, 64, 56, 56), (4096, 768), (64, 224, 224), (3_000_000,))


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
    others: dict[Kind, list[Any]] = {
        Kind.STRING: list(attribute.choices),
        Kind.BOOL: [False, True],
        Kind.INT: [1, 2, 3, 0, -1],
        Kind.INTS: [list(range(2, 2 + length)), [1] * length],
        Kind.FLOATS: [[0.5] * (attribute.length or 1), [0.25 * (i + 1) for i in range(length)]],
        Kind.FLOAT: [default / 2, default * 3]
        if isinstance(default, float) and default
        else [0.5, 2.0],
    }
    return ([] if Flag.REQUIRED in attribute.flags else [default]) + others[attribute.kind]


def _related(shape: Shape) -> list[Shape]:
    """Shapes that another input might have beside this one."""
    parts = [shape[i:] for i in range(len(shape) + 1)] + [shape[:i] for i in range(1, len(shape))]
    return list(
        dict.fromkeys([*parts, *((extent,) for extent in shape), shape[::-1], (3, 3), (2,), (4,)])
    )


def _random_tensor(dtype: str, shape: Shape) -> Tensor:
    kind = getattr(torch, dtype)
    if kind.is_floating_point:
        return (torch.randn(shape, dtype=torch.float64) * 2).to(kind)
    return torch.randint(0, 2 if dtype == "bool" else 5, shape).to(kind)


def _complete(
    operator: Operator, shape: Shape, dtype: str, rng: random.Random, vary: bool
) -> Case | None:
    """Searches for other arguments with which the shape rule accepts this first input."""
    first = operator.inputs[0]
    for attempt in range(60):
        plain = attempt == 0 or not vary
        dtypes = {
            port.variable: port.dtypes[0] if plain else rng.choice(port.dtypes)
            for port in operator.inputs
        }
        dtypes[first.variable] = dtype
        inputs: list[Described | None] = [Described(dtype, shape)]
        for port in operator.inputs[1:]:
            other = rng.choice(_related(shape)) if attempt else shape
            omit = vary and Flag.OPTIONAL in port.flags and rng.random() < 0.3
            inputs.append(None if omit else Described(dtypes[port.variable], other))
        attributes = tuple(
            rng.choice(_values(attribute)) if vary else _values(attribute)[0]
            for attribute in operator.attributes
        )
        try:
            operator.infer(inputs, attributes)
        except ValueError:
            continue
        tensors = tuple(
            given and _random_tensor(given.dtype, tuple(given.shape)) for given in inputs
        )
        return Case(operator, tensors, attributes)
    return None


def generated(operator: Operator, shapes: tuple[Shape, ...] = _SHAPES) -> Iterator[Case]:
    rng = random.Random(0)
    dtypes = operator.inputs[0].dtypes  # float32 comes first
    for shape, dtype in itertools.product(shapes, dtypes):
        if case := _complete(operator, shape, dtype, rng, vary=dtype != dtypes[0]):
            yield case
    for shape in shapes:
        if operator.attributes and (case := _complete(operator, shape, dtypes[0], rng, vary=True)):
            yield case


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
    return tensor[:1].expand(tensor.shape) if tensor.dim() > 0 else tensor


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
