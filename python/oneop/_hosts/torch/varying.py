"""Attributes whose values a traced program computes. PyTorch would fix each at its first value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from oneop._core.abi import Flag, Kind
from oneop._core.table import Attribute, Described, Operator
from oneop._errors import ArgumentError
from oneop._hosts.torch import fake, private

_PROBES = (-2, -1, 0, 1, 2, 3, 5, 8, 64, 1000)
_FRACTIONS = (0.001, 0.25, 0.5, 1.5)


@dataclass(frozen=True)
class Varying:
    """The value of an attribute on which no shape depends."""

    value: Any  # a symbol, a tensor of one element, or a list that has some
    stand_in: Any  # plain numbers, for the shape rule


def actual(attributes: Sequence[Any]) -> list[Any]:
    return [value.value if isinstance(value, Varying) else value for value in attributes]


def stand_ins(attributes: Sequence[Any]) -> list[Any]:
    return [value.stand_in if isinstance(value, Varying) else value for value in attributes]


def may_vary(attribute: Attribute) -> bool:
    """An extent needs none of this, since its schema keeps it symbolic."""
    return attribute.kind not in (Kind.BOOL, Kind.STRING) and Flag.SYMBOLIC not in attribute.flags


def varies(value: Any) -> bool:
    """torch.compile traces this."""
    from torch.fx.experimental.symbolic_shapes import has_static_value  # slow to import

    if isinstance(value, (list, tuple)):
        return any(varies(item) for item in value)
    if isinstance(value, Tensor):
        return value.dim() == 0 and not value.requires_grad
    is_number = isinstance(value, (int, float, torch.SymInt, torch.SymFloat))
    return is_number and not has_static_value(value)


def _stand_in(attribute: Attribute, value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_stand_in(attribute, item) for item in value]
    if not isinstance(value, Tensor | torch.SymInt | torch.SymFloat):
        return value
    if not isinstance(value, Tensor) and (hint := private.hint(value)) is not None:
        return hint
    usual = attribute.default if isinstance(attribute.default, int | float) else 1
    is_float = value.is_floating_point() if isinstance(value, Tensor) else False
    return float(usual) if is_float or isinstance(value, torch.SymFloat) else usual


def _probes(attribute: Attribute, value: Any) -> Iterator[Any]:
    """Other values that an attribute might take."""
    if isinstance(value, list):
        for i, item in enumerate(value):
            yield from ([*value[:i], other, *value[i + 1 :]] for other in _probes(attribute, item))
        return
    yield from (*_PROBES, value - 1, value + 1, value * 2)
    if attribute.kind in (Kind.FLOAT, Kind.FLOATS):
        yield from (*_FRACTIONS, value / 2)


def _outline(operator: Operator, inputs: Sequence[Any], attributes: Sequence[Any]) -> Any:
    """All that the shape rule computes and requires, for any extents. None if it refuses."""
    steps: list[Any] = []

    def record(*step: Any) -> str:
        steps.append(step[:3])
        return f"step {len(steps)}"

    described = [
        None
        if tensor is None
        else Described(fake.dtype_name(tensor.dtype), [(i, axis) for axis in range(tensor.dim())])
        for i, tensor in enumerate(inputs)
    ]
    try:
        return operator.infer(described, attributes, record), steps
    except ArgumentError:
        return None


def mark(operator: Operator, inputs: Sequence[Any], attributes: Sequence[Any]) -> tuple[Any, ...]:
    """Wraps in Varying each value that varies, unless the shape rule responds to a change in it."""
    usual = list(map(_stand_in, operator.attributes, attributes))
    outline = _outline(operator, inputs, usual)
    marked = list(attributes)
    for i, attribute in enumerate(operator.attributes):
        if outline is None or not (may_vary(attribute) and varies(attributes[i])):
            continue
        calls = ([*usual[:i], other, *usual[i + 1 :]] for other in _probes(attribute, usual[i]))
        if all(_outline(operator, inputs, call) in (outline, None) for call in calls):
            marked[i] = Varying(attributes[i], usual[i])
    return tuple(marked)
