"""Kernel nodes from PyTorch's default ONNX exporter."""

from collections.abc import Callable, Sequence
from typing import Any

import onnx
import onnxscript

from oneop._core import abi, registry
from oneop._core.abi import Flag, Kind
from oneop._core.table import Attribute, Port
from oneop._hosts.common.nodes import ATTRIBUTE_TYPES, RUN_TIME, node_attributes
from oneop._hosts.torch import proxies, varying
from oneop._hosts.torch.binding import BINDINGS, Binding
from oneop._hosts.torch.mutation import as_tuple

_Schema = onnx.defs.OpSchema


def _schema(binding: Binding, inputs: int, run_time: Sequence[str]) -> onnx.defs.OpSchema:
    """For a node with that many of the operator's inputs, and then these attributes as inputs."""
    operator = binding.operator

    def variable(port: Port) -> str:
        return f"{'W' if Flag.WIDENED in port.flags else 'T'}_{port.variable}"

    def parameter(port: Port) -> Any:
        options = _Schema.FormalParameterOption
        option = options.Optional if Flag.OPTIONAL in port.flags else options.Single
        return _Schema.FormalParameter(port.name, variable(port), param_option=option)

    def spell(dtype: str) -> str:
        return f"tensor({onnx.TensorProto.DataType.Name(abi.DTYPE_NUMBERS[dtype]).lower()})"

    variables = {variable(port): port.dtypes for port in (*operator.inputs, *operator.outputs)}
    variables |= {f"A_{name}": ("float32", "int64") for name in run_time}
    types = {attribute.name: ATTRIBUTE_TYPES[attribute.kind] for attribute in operator.attributes}
    return _Schema(
        operator.onnx_type,
        operator.library,
        binding.version,
        inputs=[
            *map(parameter, operator.inputs[:inputs]),
            *(_Schema.FormalParameter(f"{name}.value", f"A_{name}") for name in run_time),
        ],
        outputs=[parameter(port) for port in operator.outputs],
        type_constraints=[
            (name, list(map(spell, dtypes)), "") for name, dtypes in variables.items()
        ],
        attributes=[
            _Schema.Attribute(name, getattr(_Schema.AttrType, kind), required=False)
            for name, kind in (types | {RUN_TIME: "STRING"}).items()
        ],
    )


def _as_input(attribute: Attribute, value: Any) -> Any:
    standard: Any = onnxscript.opset18  # its annotations are for scripts, not a graph's values
    is_float = attribute.kind in (Kind.FLOAT, Kind.FLOATS)

    def flat(item: Any) -> Any:
        if not isinstance(item, onnxscript.ir.Value):
            return standard.Constant(**{"value_floats" if is_float else "value_ints": [item]})
        cast = standard.Cast(item, to=abi.DTYPE_NUMBERS["float32" if is_float else "int64"])
        return standard.Reshape(cast, standard.Constant(value_ints=[-1]))

    return standard.Concat(*map(flat, as_tuple(value)), axis=0)


def _node(binding: Binding, inputs: Sequence[Any], attributes: Sequence[Any]) -> Any:
    operator, values = binding.operator, varying.actual(attributes)
    run_time = {
        attribute.name: _as_input(attribute, value)
        for attribute, value in zip(operator.attributes, values, strict=True)
        if any(isinstance(item, onnxscript.ir.Value) for item in as_tuple(value))
    }
    count = 1 + max(i for i, tensor in enumerate(inputs) if tensor is not None)
    opset = onnxscript.values.Opset(operator.library, binding.version)
    make = onnxscript.values.Op(opset, operator.onnx_type, _schema(binding, count, list(run_time)))
    # A placeholder stays in the node, so that the kernel can check the graph's shapes against it.
    unchecked = [
        a.name for a in operator.attributes if a.name in run_time and not varying.may_vary(a)
    ]
    fields = node_attributes(operator, varying.placeholders(attributes), unchecked)
    if run_time:
        fields[RUN_TIME] = ",".join(run_time)
    return make(*inputs[:count], *run_time.values(), **fields)


def _translator(binding: Binding) -> Callable[..., Any]:
    def translate(*args: Any) -> Any:
        return _node(binding, *binding.operator.complete(args))

    translate.__name__ = binding.operator.name
    return translate


def _translate_proxy(*args: Any) -> Any:
    return _node(*proxies.decode(*args))


def translation_table() -> dict[Any, Callable[..., Any]]:
    """A `custom_translation_table` for torch.onnx.export, covering every loaded library."""
    import torch._dynamo  # noqa: F401 (the proxy operators are defined along with it)

    registry.built_in()
    return {
        overload: _translator(binding)
        for overload, binding in BINDINGS.items()
        if not binding.operator.is_derivative and not binding.operator.mutated
    } | {proxies.functional(count + 1): _translate_proxy for count in range(abi.MAX_TENSORS)}
