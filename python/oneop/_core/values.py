"""What a caller passes to a typed function, and the refusals that every host words alike."""

import itertools
from collections.abc import Sequence
from typing import Any

from oneop._core.abi import Flag, Kind
from oneop._core.table import Attribute, Operator, Port
from oneop._errors import ArgumentError

# For the library's Python functions: a refused argument, a lack of memory, and any other failure.
ERRORS = (ArgumentError, MemoryError, RuntimeError)
# Tried in this order for a number that is not known yet, until the operator's check() takes one.
PLACEHOLDERS = (1, 2, 0.5, 0, 3, -1, 0.1, 10, 0.001, 100)
_MOST_TRIES = 2000


def not_a_tensor(operator: Operator, port: Port, value: Any) -> ArgumentError:
    given = "nothing" if value is None else type(value).__name__
    return ArgumentError(f"{operator.qualified_name}: {port.name}: expected a tensor, got {given}")


def _built_in(value: Any) -> Any:
    """NumPy's, JAX's and PyTorch's arrays and scalars have tolist()."""
    if isinstance(value, list | tuple | range):
        return [_built_in(item) for item in value]
    if hasattr(value, "tolist"):
        return value.tolist()
    kinds = (kind for kind in (bool, int, float) if isinstance(value, kind))
    return "".join(value) if isinstance(value, str) else next(kinds, lambda same: same)(value)


def plain(attribute: Attribute, value: Any) -> Any:
    """The value in built-in types, if it has such a form. The library refuses any other."""
    if value is None:
        return None if attribute.flags & (Flag.OPTIONAL | Flag.REQUIRED) else object()
    value = _built_in(value)
    if attribute.kind == Kind.FLOATS and isinstance(value, int | float):
        return [value]
    return value


def checked(operator: Operator, attributes: Sequence[Any]) -> list[Any]:
    """Each attribute as a value of its own kind, or else the library's refusal."""
    values = list(map(plain, operator.attributes, attributes))
    operator.call("check", values)
    return list(map(exact, operator.attributes, values))


def first_accepted(operator: Operator, choices: Sequence[Sequence[Any]]) -> list[Any]:
    """One choice for each attribute, which the library takes together. Failing that, the first."""
    for attributes in itertools.islice(itertools.product(*choices), _MOST_TRIES):
        try:
            operator.call("check", attributes)
        except ArgumentError:
            continue
        return list(attributes)
    return [each[0] for each in choices]


def exact(attribute: Attribute, value: Any) -> Any:
    """A value that the library accepts, as the attribute's own type."""
    if isinstance(value, list | tuple):
        return [exact(attribute, item) for item in value]
    kinds = {Kind.STRING: str, Kind.BOOL: bool, Kind.FLOAT: float, Kind.FLOATS: float}
    return None if value is None else kinds.get(attribute.kind, int)(value)
