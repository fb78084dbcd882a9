"""Kernel nodes from the TorchScript-based ONNX exporter."""

from typing import Any

import torch

from oneop._core.abi import Kind
from oneop._core.table import Attribute, Described, Operator
from oneop._hosts.common.nodes import node_attributes
from oneop._hosts.torch import fake
from oneop._hosts.torch.binding import Binding, binding_of

_SUFFIXES = {Kind.STRING: "s", Kind.FLOAT: "f", Kind.FLOATS: "f"}


def not_constant(operator: Operator, attribute: Attribute) -> ValueError:
    return ValueError(
        f"{operator.qualified_name}: {attribute.name}: expected a constant, since ONNX stores it "
        "in the node, got a value that depends on the model's inputs"
    )


def _constant(operator: Operator, attribute: Attribute, value: Any) -> Any:
    node = value.node()
    if node.mustBeNone():
        return None
    if node.kind() == "prim::ListConstruct":
        return [_constant(operator, attribute, item) for item in node.inputs()]
    if node.kind() not in ("onnx::Constant", "prim::Constant"):
        raise not_constant(operator, attribute)
    return node.s("value") if attribute.kind == Kind.STRING else node.t("value").tolist()


def _describe(value: Any) -> Described | None:
    """Raises LookupError if the exporter does not know the dtype or the rank."""
    if value.node().mustBeNone():
        return None
    dtype, sizes = value.type().dtype(), value.type().varyingSizes()
    if dtype is None or sizes is None:
        raise LookupError
    return Described(fake.dtype_name(dtype), sizes)


def _symbolic(graph: Any, *args: Any) -> Any:
    operator = binding_of(*graph.original_node.kind().split("::")).operator
    inputs = list(args[: len(operator.inputs)])
    pairs = zip(operator.attributes, args[len(inputs) :], strict=True)
    values = [_constant(operator, attribute, value) for attribute, value in pairs]
    suffixes = {
        attribute.name: _SUFFIXES.get(attribute.kind, "i") for attribute in operator.attributes
    }
    attributes = {f"{k}_{suffixes[k]}": v for k, v in node_attributes(operator, values).items()}
    present = inputs.copy()
    while present[-1].node().mustBeNone():
        present.pop()
    kind = f"{operator.library}::{operator.onnx_type}"
    result = graph.op(kind, *present, outputs=len(operator.outputs), **attributes)

    # An unknown extent is None, and so is anything computed from one.
    try:
        found = operator.infer([_describe(tensor) for tensor in inputs], values, lambda *_: None)
    except LookupError:
        traced = (output.type() for output in graph.original_node.outputs())
        found = [
            Described(fake.dtype_name(kind.dtype()), [None] * kind.dim())
            for kind in traced
            if kind.dtype()
        ]
    outputs = result if isinstance(result, tuple) else (result,)
    for output, described in zip(outputs, found, strict=False):
        tensor = torch.TensorType.get().with_dtype(getattr(torch, described.dtype))
        output.setType(tensor.with_sizes(list(described.shape)))
    return result


def register(binding: Binding) -> None:
    # The exporter takes a last underscore to mean "in place", and looks the name up without it.
    name = binding.operator.qualified_name.removesuffix("_")
    torch.onnx.register_custom_op_symbolic(name, _symbolic, 9)
