"""Attributes whose values a traced program computes. PyTorch would fix each at its first value.

The graph's shapes are worked out for one value, the placeholder. Nothing can tell whether a shape
rule reads an attribute, so every call checks that its own values give the same shapes.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from oneop._core.abi import Flag, Kind
from oneop._core.table import Attribute, Described, Operator
from oneop._errors import ArgumentError
from oneop._hosts.torch import fake, private


@dataclass(frozen=True)
class Varying:
    value: Any  # a symbol, a tensor of one element, or a list that has some
    placeholder: Any  # plain numbers, for the shape rule


@dataclass(frozen=True)
class _AnyExtent:
    origin: tuple[Any, ...]


def any_marked(attributes: Sequence[Any]) -> bool:
    return Varying in map(type, attributes)


def actual(attributes: Sequence[Any]) -> list[Any]:
    return [value.value if isinstance(value, Varying) else value for value in attributes]


def placeholders(attributes: Sequence[Any]) -> list[Any]:
    return [value.placeholder if isinstance(value, Varying) else value for value in attributes]


def may_vary(attribute: Attribute) -> bool:
    """An extent needs none of this, since its schema keeps it symbolic."""
    return attribute.kind not in (Kind.BOOL, Kind.STRING) and Flag.SYMBOLIC not in attribute.flags


def varies(value: Any) -> bool:
    """torch.compile traces this."""
    from torch.fx.experimental.symbolic_shapes import has_static_value  # slow to import

    if isinstance(value, (list, tuple)):
        return any(varies(item) for item in value)
    if isinstance(value, Tensor):
        return value.dim() == 0
    is_number = isinstance(value, (int, float, torch.SymInt, torch.SymFloat))
    return is_number and not has_static_value(value)


def _placeholder(attribute: Attribute, value: Any, keeps_symbols: bool = False) -> Any:
    """A symbol's present value, or for a number that depends on data, the default."""
    if isinstance(value, list | tuple):
        return tuple(_placeholder(attribute, item, keeps_symbols) for item in value)
    if not isinstance(value, Tensor | torch.SymInt | torch.SymFloat):
        return value
    if not isinstance(value, Tensor) and (hint := private.hint(value)) is not None:
        return value if keeps_symbols else hint
    usual = attribute.default if isinstance(attribute.default, int | float) else 1
    is_float = value.is_floating_point() if isinstance(value, Tensor) else False
    return float(usual) if is_float or isinstance(value, torch.SymFloat) else usual


@functools.lru_cache(1024)
def _outline(operator: Operator, kinds: tuple[Any, ...], attributes: tuple[Any, ...]) -> Any:
    """All that the shape rule computes and requires, for inputs of these dtypes and ranks and of
    any extents. None if it refuses them."""
    steps: list[Any] = []

    def record(*step: Any) -> _AnyExtent:
        steps.append(step[:3])
        return _AnyExtent(("step", len(steps)))

    inputs = [
        kind and Described(kind[0], [_AnyExtent((i, axis)) for axis in range(kind[1])])
        for i, kind in enumerate(kinds)
    ]
    try:
        return operator.infer(inputs, attributes, record), steps
    except ArgumentError:
        return None


def _any_extents(attribute: Attribute, value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(_AnyExtent((attribute.name, i)) for i in range(len(value)))
    return None if value is None else _AnyExtent((attribute.name,))


def mark(operator: Operator, inputs: Sequence[Any], attributes: Sequence[Any]) -> tuple[Any, ...]:
    """Wraps each value that varies in Varying. torch.compile compiles again for any value that
    gives the shape rule another outline."""
    pairs = list(zip(operator.attributes, attributes, strict=True))
    kinds = tuple(None if x is None else (fake.dtype_name(x.dtype), x.dim()) for x in inputs)
    usual = tuple(
        (_any_extents if Flag.SYMBOLIC in attribute.flags else _placeholder)(attribute, value)
        for attribute, value in pairs
    )
    free = [
        i for i, (attribute, value) in enumerate(pairs) if may_vary(attribute) and varies(value)
    ]
    outline = _outline(operator, kinds, usual)
    if outline is None:
        return tuple(attributes)

    def has_same_outline(*values: Any) -> bool:
        changes = dict(zip(free, values, strict=True))
        call = tuple(changes.get(i, value) for i, value in enumerate(usual))
        return _outline(operator, kinds, call) in (outline, None)  # the kernel gives a refusal

    private.guard(has_same_outline, [_placeholder(*pairs[i], keeps_symbols=True) for i in free])
    return tuple(Varying(x, usual[i]) if i in free else x for i, x in enumerate(attributes))


def expect_traced_shapes(
    operator: Operator, inputs: Sequence[Any], attributes: Sequence[Any], outputs: Sequence[Tensor]
) -> None:
    """No guard can see a number that depends on data, so the call itself must check."""
    traced = fake.infer(operator, inputs, placeholders(attributes))
    if all(list(y.shape) == list(known.shape) for y, known in zip(outputs, traced, strict=False)):
        return
    names = [
        attribute.name
        for attribute, value in zip(operator.attributes, attributes, strict=True)
        if isinstance(value, Varying) and value.value != value.placeholder
    ]
    raise ArgumentError(
        f"{operator.qualified_name}: {' or '.join(names)}: a shape depends on it, so a compiled "
        "graph cannot compute it. Pass a Python number, or declare it as an oneop::Extent"
    )
