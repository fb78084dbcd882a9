"""Edits an exported model so that a vendor's tools read it correctly."""

import struct
from collections.abc import Callable, Iterator

import numpy as np
import onnx
from onnx import TensorProto, helper, inliner, numpy_helper

from oneop import _abi
from oneop._errors import OneopError
from oneop._table import Operator
from oneop.onnx import _graph

# These two have twins in src/hosts/tensorrt/node.h.
PLUGIN_DTYPES = ("float32", "float16", "bfloat16", "int32", "int64")
# TensorRT looks a plugin up by this. It counts the layout of the plugin's fields, not the library's
# version, so that an older file still finds its plugin in a later library.
PLUGIN_VERSION = "1"


def _lower_doubles(model: onnx.ModelProto) -> None:
    """References compute positions in float64, which neither vendor's processor has."""
    ends = [*model.graph.input, *model.graph.output]
    if any(it.type.tensor_type.elem_type == TensorProto.DOUBLE for it in ends):
        raise OneopError("this target has no float64: export with float32 inputs and outputs")

    def lower(tensor: TensorProto) -> None:
        if tensor.data_type == TensorProto.DOUBLE:
            with np.errstate(over="ignore"):
                values = numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))

    for graph in _graph.graphs(model.graph):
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


def _with_plugin_dtypes(
    node: onnx.NodeProto, operator: Operator, dtypes: dict[str, int]
) -> Iterator[onnx.NodeProto]:
    """The node, after a Cast for each input that a plugin cannot take."""
    decides_output = {port.variable for port in operator.outputs}
    for i, (port, name) in enumerate(zip(operator.inputs, node.input, strict=False)):
        dtype = _abi.DTYPES.get(dtypes.get(name, 0))
        if dtype is None or dtype in PLUGIN_DTYPES:
            continue
        wider = next((it for it in ("float32", "int32") if it in port.dtypes), None)
        # A wider output would not be rounded and saturated as the narrow one is.
        if wider is None or port.variable in decides_output:
            raise OneopError(
                f"{operator.qualified_name}: {port.name}: a TensorRT plugin cannot take {dtype}. "
                "Convert it in the model, or export with portable=True"
            )
        node.input[i] = f"{node.output[0]}_{port.name}_{wider}"
        yield helper.make_node("Cast", [name], [node.input[i]], to=_abi.DTYPE_NUMBERS[wider])
    yield node


def _for_tensorrt(model: onnx.ModelProto) -> None:
    _lower_doubles(model)
    operators = _graph.known_operators()
    dtypes = {name: it.elem_type for name, it in _graph.declared_values(model).items()}
    for graph in reversed(list(_graph.graphs(model.graph))):
        edited = []
        for node in graph.node:
            operator = operators.get((node.domain, node.op_type))
            if operator is None:
                edited.append(node)
                continue
            _graph.set_attribute(node, "plugin_namespace", node.domain)
            _graph.set_attribute(node, "plugin_version", PLUGIN_VERSION)
            edited += _with_plugin_dtypes(node, operator, dtypes)
        del graph.node[:]
        graph.node.extend(edited)


def _for_ascend(model: onnx.ModelProto) -> None:
    operators = _graph.known_operators()
    custom = [node for node in _graph.nodes(model) if (node.domain, node.op_type) in operators]
    _lower_doubles(model)
    for node in _graph.nodes(model):
        if node.op_type == "GridSample":  # atc turns an absent one into an empty string
            for name, value in (
                {"mode": "bilinear", "padding_mode": "zeros"} | _graph.attributes(node)
            ).items():
                _graph.set_attribute(node, name, value)
    for node in custom:
        # atc hands a float attribute to its plugin with six digits, so send the bits as well.
        for name, value in _graph.attributes(node).items():
            if isinstance(value, float):
                _graph.set_attribute(
                    node, f"{name}_bits", struct.unpack("<i", struct.pack("<f", value))[0]
                )
    if len(model.opset_import) > 1:  # atc then refuses an empty domain
        for item in (*_graph.nodes(model), *model.opset_import):
            item.domain = item.domain or "ai.onnx"


_TARGETS: dict[str, Callable[[onnx.ModelProto], None]] = {
    "onnxruntime": lambda _: None,
    "tensorrt": _for_tensorrt,
    "ascend": _for_ascend,
}


def check_target(target: str) -> None:
    if target not in _TARGETS:
        raise ValueError(f"target: expected one of {', '.join(_TARGETS)}, got {target!r}")


def prepare(model: onnx.ModelProto, target: str) -> None:
    if target != "onnxruntime" and model.functions:
        model.CopyFrom(inliner.inline_local_functions(model))
    used = {node.domain for node in _graph.nodes(model)} | {""}
    imports = [it for it in model.opset_import if it.domain in used]
    del model.opset_import[:]
    model.opset_import.extend(imports)
    _TARGETS[target](model)
