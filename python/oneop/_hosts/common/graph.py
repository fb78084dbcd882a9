"""Small tools for reading and editing ONNX graphs."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx

from oneop import _library
from oneop._errors import OneopError
from oneop._table import Operator

STANDARD = ("", "ai.onnx")


def read(path: Path) -> onnx.ModelProto:
    """The model without its external weights."""
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except OSError as problem:
        raise OneopError(f"{path}: {problem.strerror}") from None
    except Exception:
        raise OneopError(f"{path}: not an ONNX file, or a truncated one") from None
    if not (model.HasField("graph") and model.opset_import):
        raise OneopError(f"{path}: not an ONNX file, or a truncated one")
    return model


def graphs(graph: Any) -> Iterator[Any]:
    """A graph or function, and all the graphs inside it."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            for inner in [attribute.g] if attribute.HasField("g") else attribute.graphs:
                yield from graphs(inner)


def nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    for body in (model.graph, *model.functions):
        for graph in graphs(body):
            yield from graph.node


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    found = {}
    for attribute in node.attribute:
        if not attribute.ref_attr_name and attribute.type != attribute.UNDEFINED:
            value = onnx.helper.get_attribute_value(attribute)
            found[attribute.name] = (
                value.decode(errors="replace") if isinstance(value, bytes) else value
            )
    return found


def set_attribute(node: onnx.NodeProto, name: str, value: Any) -> None:
    kept = [it for it in node.attribute if it.name != name]
    del node.attribute[:]
    node.attribute.extend([*kept, onnx.helper.make_attribute(name, value)])


def standard_opset(model: onnx.ModelProto) -> int:
    return max((it.version for it in model.opset_import if it.domain in STANDARD), default=0)


def declared_values(model: onnx.ModelProto) -> dict[str, onnx.TypeProto.Tensor]:
    """The type and shape of each value, as far as the file or the standard operators tell."""
    with contextlib.suppress(
        onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError
    ):
        model = onnx.shape_inference.infer_shapes(model)
    found = {}
    for graph in graphs(model.graph):
        for it in graph.initializer:
            found[it.name] = onnx.helper.make_tensor_type_proto(it.data_type, it.dims).tensor_type
        for it in (*graph.input, *graph.value_info, *graph.output):
            found[it.name] = it.type.tensor_type
    return found


def known_operators() -> dict[tuple[str, str], Operator]:
    """The loaded libraries' operators, by domain and node type."""
    return {
        (it.library, it.onnx_type): it
        for file in _library.loaded_files()
        for it in file.forward_operators
    }
