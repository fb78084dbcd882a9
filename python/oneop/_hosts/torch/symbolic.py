"""Kernel nodes from the TorchScript-based ONNX exporter."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch

from oneop._core import abi
from oneop._core.abi import Kind
from oneop._core.table import Attribute, Described, Operator
from oneop._errors import OneopError
from oneop._hosts.common import nodes
from oneop._hosts.torch import fake
from oneop._hosts.torch.binding import Binding, binding_of
from oneop._hosts.torch.mutation import as_tuple

_SUFFIXES = {Kind.STRING: "s", Kind.FLOAT: "f", Kind.FLOATS: "f"}


def _folded(attribute: Attribute, value: Any) -> Any:
    """With a plain value in place of each of the graph's that is a constant."""
    if isinstance(value, list | tuple):
        return [_folded(attribute, item) for item in value]
    if not isinstance(value, torch.Value):
        return value
    node = value.node()
    if node.mustBeNone():
        return None
    if node.kind() == "prim::ListConstruct":
        return _folded(attribute, list(node.inputs()))
    if node.kind() not in ("onnx::Constant", "prim::Constant"):
        return value
    return node.s("value") if attribute.kind == Kind.STRING else node.t("value").tolist()


def _as_input(graph: Any, attribute: Attribute, value: Any) -> Any:
    is_float = attribute.kind in (Kind.FLOAT, Kind.FLOATS)
    dtype = torch.float32 if is_float else torch.int64

    def flat(item: Any) -> Any:
        if not isinstance(item, torch.Value):
            return graph.op("Constant", value_t=torch.tensor([item], dtype=dtype, device="cpu"))
        cast = graph.op("Cast", item, to_i=abi.DTYPE_NUMBERS[fake.dtype_name(dtype)])
        return graph.op(
            "Reshape", cast, graph.op("Constant", value_t=torch.tensor([-1], device="cpu"))
        )

    return graph.op("Concat", *map(flat, as_tuple(value)), axis_i=0)


def _describe(value: Any) -> Described | None:
    """Raises LookupError if the exporter does not know the dtype or the rank."""
    if value is None:
        return None
    dtype, sizes = value.type().dtype(), value.type().varyingSizes()
    if dtype is None or sizes is None:
        raise LookupError
    return Described(fake.dtype_name(dtype), sizes)


def node(
    graph: Any,
    operator: Operator,
    inputs: Sequence[Any],
    attributes: Sequence[Any],
    traced: Iterable[Described],
) -> Any:
    """An absent input is None, and an attribute may hold values of the graph. `traced` describes
    the outputs, in case the shape rule cannot."""
    values = list(map(_folded, operator.attributes, attributes))
    run_time = {
        attribute.name: _as_input(graph, attribute, value)
        for attribute, value in zip(operator.attributes, values, strict=True)
        if any(isinstance(item, torch.Value) for item in as_tuple(value))
    }
    fields = {}
    for name, value in nodes.node_attributes(operator, values, run_time).items():
        kind = next((each.kind for each in operator.attributes if each.name == name), Kind.STRING)
        fields[f"{name}_{_SUFFIXES.get(kind, 'i')}"] = value
    present = list(inputs)
    while present[-1] is None:
        present.pop()
    for i, tensor in enumerate(present):
        if tensor is None:
            present[i] = graph.op("prim::Constant").setType(torch.OptionalType.ofTensor())
    title = f"{operator.library}::{operator.onnx_type}"
    result = graph.op(title, *present, *run_time.values(), outputs=len(operator.outputs), **fields)

    try:
        described = [_describe(tensor) for tensor in inputs]
        found = nodes.infer(operator, described, values, run_time)
    except LookupError:
        found = list(traced)
    for output, known in zip(as_tuple(result), found, strict=False):
        tensor = torch.TensorType.get().with_dtype(getattr(torch, known.dtype))
        output.setType(tensor.with_sizes(list(known.shape)))
    return result


def _symbolic(graph: Any, *args: Any) -> Any:
    operator = binding_of(*graph.original_node.kind().split("::")).operator
    if operator.mutated:
        raise OneopError(
            f"{operator.qualified_name}: with dynamo=False, an operator that changes an input "
            "exports only through its typed function, outside any scripted module"
        )
    inputs, attributes = operator.complete(args)
    present = [None if value.node().mustBeNone() else value for value in inputs]
    types = (output.type() for output in graph.original_node.outputs())
    traced = (
        Described(fake.dtype_name(kind.dtype()), [None] * kind.dim())
        for kind in types
        if kind.dtype()
    )
    return node(graph, operator, present, attributes, traced)


def _copy(graph: Any, target: Any, source: Any, _non_blocking: Any) -> Any:
    """The exporter makes this of a write to a model's input, and then has no node for it."""
    return graph.op("Expand", graph.op("CastLike", source, target), graph.op("Shape", target))


def register(binding: Binding) -> None:
    # The exporter takes a last underscore to mean "in place", and looks the name up without it.
    name = binding.operator.qualified_name.removesuffix("_")
    torch.onnx.register_custom_op_symbolic(name, _symbolic, 9)
    if binding.operator.mutated:
        torch.onnx.register_custom_op_symbolic("aten::copy", _copy, 15)
