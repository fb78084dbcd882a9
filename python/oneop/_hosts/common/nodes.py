"""How an operator's attributes appear in an ONNX node. This needs no onnx package."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from oneop._core import registry
from oneop._core.abi import Kind
from oneop._core.table import Operator
from oneop._errors import LibraryError

# The model's metadata holds, under this key, a JSON object from library names to versions. It holds
# no path: a model file never decides what code is loaded.
METADATA_KEY = "oneop.libraries"
# By the names of AttributeProto's types.
ATTRIBUTE_TYPES = {kind: "INT" if kind == Kind.BOOL else kind.name for kind in Kind}


def known_operators() -> dict[tuple[str, str], Operator]:
    """The loaded libraries' operators, by domain and node type."""
    return {
        (operator.library, operator.onnx_type): operator
        for file in registry.files()
        for operator in file.forward_operators
    }


def needed_libraries(metadata: Mapping[str, str]) -> dict[str, int]:
    try:
        needed = json.loads(metadata.get(METADATA_KEY, "{}"))
        return {str(name): int(version) for name, version in needed.items()}
    except (ValueError, TypeError, AttributeError, OverflowError):
        raise LibraryError(f"the model's metadata entry {METADATA_KEY} is damaged") from None


def node_attributes(operator: Operator, values: Sequence[Any]) -> dict[str, Any]:
    """Every attribute that has a value, defaults too, so that the file says all that it means."""
    found = {}
    for attribute, value in zip(operator.attributes, values, strict=True):
        if value is None or (value == [] and attribute.default == []):
            continue
        item = {Kind.STRING: str, Kind.FLOAT: float, Kind.FLOATS: float}.get(attribute.kind, int)
        found[attribute.name] = (
            list(map(item, value)) if isinstance(value, list | tuple) else item(value)
        )
    return found


def unknown_attributes(operator: Operator, given: Iterable[str]) -> list[str]:
    """Those that nothing reads. Exports add some for other vendors, and tools add their own,
    which start with an underscore."""
    names = [attribute.name for attribute in operator.attributes]
    known = {*names, *(f"{name}_bits" for name in names), "plugin_namespace", "plugin_version"}
    return sorted(name for name in set(given) - known if not name.startswith("_"))
