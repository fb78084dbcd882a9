"""Putting oneop's nodes into ONNX models by hand, and readying such models for other tools."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import onnx

from oneop._core import abi, registry, values
from oneop._core.abi import Flag, Kind
from oneop._core.table import Operator
from oneop._errors import ArgumentError
from oneop._hosts.common import graph as graphs
from oneop._hosts.common import nodes
from oneop._hosts.common.inspection import Model


def _operator(function: Callable[..., Any] | str) -> Operator:
    name = str(getattr(function, "operator_name", function))
    known = {each.qualified_name: each for each in nodes.known_operators().values()}
    qualified = name if "::" in name else f"{registry.BUILT_IN}::{name}"
    if qualified not in known:
        raise ArgumentError(f"there is no operator {qualified}. Loaded are: {', '.join(known)}")
    return known[qualified]


def _names(operator: Operator, what: str, given: Sequence[str | None] | str) -> list[str]:
    ports = operator.inputs if what == "inputs" else operator.outputs
    names = [given] if isinstance(given, str) else [name or "" for name in given]
    if len(names) > len(ports) or not all(isinstance(name, str) for name in names):
        wanted = ", ".join(port.name for port in ports)
        raise ArgumentError(
            f"{operator.qualified_name}: {what}: expected names for {wanted}, got {given!r}"
        )
    for i, port in enumerate(ports):
        if i == len(names) and Flag.AUXILIARY in port.flags:
            names.append(f"{names[0]}.{port.name}")
        if not any(names[i : i + 1]) and Flag.OPTIONAL not in port.flags:
            raise ArgumentError(
                f"{operator.qualified_name}: {port.name}: expected a value's name, got nothing"
            )
    while not names[-1]:
        names.pop()
    return names


def node(
    function: Callable[..., Any] | str,
    inputs: Sequence[str | None] | str,
    outputs: Sequence[str] | str,
    /,
    **attributes: Any,
) -> onnx.NodeProto:
    """A node for an operator, given as any host's typed function or as "library::name".

    A bare name is a built-in operator's. The attributes are those of the function, and are checked.
    A string in place of a number or a list names a value in the graph, which the node reads on each
    run.
    """
    found = _operator(function)
    input_names, output_names = _names(found, "inputs", inputs), _names(found, "outputs", outputs)
    names = [attribute.name for attribute in found.attributes]
    if unknown := attributes.keys() - set(names):
        raise ArgumentError(
            f"{found.qualified_name}: there is no attribute {min(unknown)!r}. "
            f"It takes {', '.join(names) or 'none'}"
        )
    run_time, choices = {}, []
    for attribute in found.attributes:
        required = Flag.REQUIRED in attribute.flags
        value = attributes.get(attribute.name, None if required else attribute.default)
        tried = [value]
        if isinstance(value, str) and attribute.kind != Kind.STRING:
            run_time[attribute.name] = value
            is_list = attribute.kind in (Kind.INTS, Kind.FLOATS)
            length = attribute.length or 1
            tried = [] if required else [attribute.default]  # so that the others can be checked
            tried += [[each] * length if is_list else each for each in values.PLACEHOLDERS]
        choices.append([values.plain(attribute, each) for each in tried])
    given = values.first_accepted(found, choices)
    return onnx.helper.make_node(
        found.onnx_type,
        [*input_names, *run_time.values()],
        output_names,
        name=f"{found.onnx_type}.{output_names[0]}",
        domain=found.library,
        **nodes.node_attributes(found, values.checked(found, given), list(run_time)),
    )


def record_libraries(model: onnx.ModelProto) -> None:
    """Imports the domain of each loaded library that the model uses, and lists them."""
    used = {each.domain for each in graphs.nodes(model)}
    loaded = {file.name: file.version for file in registry.files() if file.name in used}
    if not loaded:
        return
    imports = {item.domain: item.version for item in model.opset_import} | loaded
    del model.opset_import[:]
    model.opset_import.extend(onnx.helper.make_opsetid(*item) for item in imports.items())
    metadata = {item.key: item.value for item in model.metadata_props}
    needed = json.dumps(nodes.needed_libraries(metadata) | loaded)
    onnx.helper.set_model_props(model, metadata | {nodes.METADATA_KEY: needed})


def declare(model: onnx.ModelProto) -> None:
    """Completes a model that has nodes from `node`, in place.

    It gains their libraries' domains, and their outputs' types and shapes, which ONNX's own tools
    cannot infer. A node whose inputs are declared, and do not suit it, raises ArgumentError.
    """
    record_libraries(model)
    operators = nodes.known_operators()
    for each in model.graph.node:
        if (operator := operators.get((each.domain, each.op_type))) is None:
            continue
        known, given = Model(model, Path()), graphs.attributes(each)
        run_time = [attribute.name for attribute in nodes.run_time_attributes(operator, given)]
        names = [*each.input[: len(each.input) - len(run_time)], *[""] * len(operator.inputs)]
        try:
            inputs = [known.describe(name) for name in names[: len(operator.inputs)]]
            attributes = [given.get(attribute.name) for attribute in operator.attributes]
            outputs = nodes.infer(operator, inputs, attributes, run_time)
        except LookupError:
            continue
        declared = {value.name for value in (*model.graph.value_info, *model.graph.output)}
        model.graph.value_info.extend(
            onnx.helper.make_tensor_value_info(name, abi.DTYPE_NUMBERS[output.dtype], output.shape)
            for name, output in zip(each.output, outputs, strict=False)
            if name not in declared
        )


def precise_nodes(model: onnx.ModelProto) -> list[str]:
    """The names of the nodes to leave out of quantisation and float16 conversion.

    They are oneop's, and all that compute an input which needs float32, such as a warp's matrix.
    Those that have no name are given one.
    """
    known = Model(model, Path())
    found = []
    for each, operator in known.kernel_nodes():
        found.append(each)
        run_time = len(nodes.run_time_attributes(operator, graphs.attributes(each)))
        for i, name in enumerate(each.input):
            if i >= len(each.input) - run_time or operator.inputs[i].autocast == "float32":
                found += known.ancestors(name)
    for each in found:
        each.name = each.name or f"{each.op_type}.{each.output[0]}"
    return list(dict.fromkeys(each.name for each in found))
