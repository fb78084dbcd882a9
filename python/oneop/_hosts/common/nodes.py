"""How an operator's attributes appear in an ONNX node. This needs no onnx package."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from oneop._core import registry
from oneop._core.abi import Flag, Kind
from oneop._core.table import Attribute, Described, Operator
from oneop._errors import LibraryError

# The model's metadata holds, under this key, a JSON object from library names to versions. It holds
# no path: a model file never decides what code is loaded.
METADATA_KEY = "oneop.libraries"
# A node's string attribute that names the attributes that are its last inputs, with commas.
# src/hosts/common/run_time.h has its twin.
RUN_TIME = "oneop_run_time_attributes"
# By the names of AttributeProto's types.
ATTRIBUTE_TYPES = {kind: "INT" if kind == Kind.BOOL else kind.name for kind in Kind}


def known_operators() -> dict[tuple[str, str], Operator]:
    """The loaded libraries' operators, by domain and node type."""
    return {
        (operator.library, name): operator
        for file in registry.files()
        for operator in file.forward_operators
        for name in filter(None, (operator.onnx_type, operator.onnx_alias))
    }


def needed_libraries(metadata: Mapping[str, str]) -> dict[str, int]:
    try:
        needed = json.loads(metadata.get(METADATA_KEY, "{}"))
        return {str(name): int(version) for name, version in needed.items()}
    except (ValueError, TypeError, AttributeError, OverflowError):
        raise LibraryError(f"the model's metadata entry {METADATA_KEY} is damaged") from None


def node_attributes(
    operator: Operator, values: Sequence[Any], run_time: Collection[str] = ()
) -> dict[str, Any]:
    """Every attribute that has a value, defaults too, so that the file says all that it means.

    `run_time` names those that are the node's last inputs instead.
    """
    found: dict[str, Any] = {RUN_TIME: ",".join(run_time)} if run_time else {}
    for attribute, value in zip(operator.attributes, values, strict=True):
        if attribute.name in run_time or value is None or (value == [] and attribute.default == []):
            continue
        item = {Kind.STRING: str, Kind.FLOAT: float, Kind.FLOATS: float}.get(attribute.kind, int)
        found[attribute.name] = (
            list(map(item, value)) if isinstance(value, list | tuple) else item(value)
        )
    return found


def run_time_attributes(operator: Operator, given: Mapping[str, Any]) -> list[Attribute]:
    """Those that a node with these attributes takes as inputs. Raises ValueError on a bad name."""
    numbers = {each.name: each for each in operator.attributes if each.kind != Kind.STRING}
    names = str(given[RUN_TIME]).split(",") if given.get(RUN_TIME) else []
    if len(numbers.keys() & names) != len(names):
        raise ValueError(f"{RUN_TIME}: expected different ones of {list(numbers)}, got {names}")
    return [numbers[name] for name in names]


def infer(
    operator: Operator,
    inputs: Sequence[Described | None],
    values: Sequence[Any],
    run_time: Collection[str],
) -> list[Described]:
    """The shape rule, where an unknown extent is None, and so is anything computed from one.

    Raises LookupError if an attribute in `run_time` is anything but a known number of extents.
    """
    values = list(values)
    for i, attribute in enumerate(operator.attributes):
        if attribute.name not in run_time:
            continue
        if Flag.SYMBOLIC not in attribute.flags or (
            attribute.kind == Kind.INTS and not attribute.length
        ):
            raise LookupError
        values[i] = [...] * (attribute.length or 0) if attribute.kind == Kind.INTS else ...
    return [
        output._replace(shape=[None if extent is ... else extent for extent in output.shape])
        for output in operator.infer(inputs, values, lambda *_: None)
    ]


def unknown_attributes(operator: Operator, given: Iterable[str]) -> list[str]:
    """Those that nothing reads. Exports add some for other vendors, and tools add their own,
    which start with an underscore."""
    names = [attribute.name for attribute in operator.attributes]
    known = {*names, *(f"{name}_bits" for name in names), RUN_TIME}
    known |= {"plugin_namespace", "plugin_version", "tensorrt_plugin_shape_input_indices"}
    return sorted(name for name in set(given) - known if not name.startswith("_"))
