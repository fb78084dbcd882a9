"""Small tools for reading and editing ONNX graphs."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from oneop._errors import OneopError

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
    kept = [attribute for attribute in node.attribute if attribute.name != name]
    del node.attribute[:]
    node.attribute.extend([*kept, onnx.helper.make_attribute(name, value)])


def standard_opset(model: onnx.ModelProto) -> int:
    return max((item.version for item in model.opset_import if item.domain in STANDARD), default=0)


def declared_values(model: onnx.ModelProto) -> dict[str, onnx.TypeProto.Tensor]:
    """The type and shape of each value, as far as the file or the standard operators tell."""
    with contextlib.suppress(
        onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError
    ):
        model = onnx.shape_inference.infer_shapes(model)
    found = {}
    for graph in graphs(model.graph):
        for initializer in graph.initializer:
            found[initializer.name] = onnx.helper.make_tensor_type_proto(
                initializer.data_type, initializer.dims
            ).tensor_type
        for each in (*graph.input, *graph.value_info, *graph.output):
            found[each.name] = each.type.tensor_type
    return found


def extents(value: onnx.TypeProto.Tensor) -> list[int | None]:
    return [
        axis.dim_value if axis.HasField("dim_value") and axis.dim_value >= 0 else None
        for axis in value.shape.dim
    ]


def make_readable(message: Any) -> None:
    """Escapes each name that is not UTF-8, which protobuf would hand over as bytes."""

    def readable(text: str | bytes) -> str:
        return text.decode(errors="backslashreplace") if isinstance(text, bytes) else text

    for field, value in message.ListFields():
        if field.type == field.TYPE_MESSAGE:
            for inner in [value] if hasattr(value, "ListFields") else value:
                make_readable(inner)
        elif field.type == field.TYPE_STRING and isinstance(value, str | bytes):
            setattr(message, field.name, readable(value))
        elif field.type == field.TYPE_STRING:
            value[:] = [readable(item) for item in value]


def lower_doubles(model: onnx.ModelProto) -> None:
    """References compute positions in float64, which an accelerator may lack."""
    ends = [*model.graph.input, *model.graph.output]
    if any(value.type.tensor_type.elem_type == TensorProto.DOUBLE for value in ends):
        raise OneopError("this target has no float64: export with float32 inputs and outputs")

    def lower(tensor: TensorProto) -> None:
        if tensor.data_type == TensorProto.DOUBLE:
            with np.errstate(over="ignore"):
                values = numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))

    for graph in graphs(model.graph):
        for tensor in graph.initializer:
            lower(tensor)
        for value in (*graph.input, *graph.value_info, *graph.output):
            if value.type.tensor_type.elem_type == TensorProto.DOUBLE:
                value.type.tensor_type.elem_type = TensorProto.FLOAT
        for node in graph.node:
            for attribute in node.attribute:
                lower(attribute.t)
                if (
                    node.op_type == "Cast"
                    and attribute.name == "to"
                    and attribute.i == TensorProto.DOUBLE
                ):
                    attribute.i = TensorProto.FLOAT
