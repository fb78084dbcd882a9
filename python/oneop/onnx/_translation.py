"""Kernel nodes from PyTorch's default ONNX exporter."""

from collections.abc import Callable
from typing import Any

import onnx
import onnxscript

from oneop._core import abi, registry
from oneop._hosts.common.nodes import ATTRIBUTE_TYPES, node_attributes
from oneop._hosts.torch.binding import BINDINGS, Binding
from oneop._hosts.torch.symbolic import not_constant

_Schema = onnx.defs.OpSchema


def _schema(binding: Binding) -> onnx.defs.OpSchema:
    operator = binding.operator

    def parameter(port: Any) -> Any:
        options = _Schema.FormalParameterOption
        option = options.Optional if abi.Flag.OPTIONAL in port.flags else options.Single
        return _Schema.FormalParameter(port.name, f"T_{port.variable}", param_option=option)

    def spell(dtype: str) -> str:
        return f"tensor({onnx.TensorProto.DataType.Name(abi.DTYPE_NUMBERS[dtype]).lower()})"

    variables = {port.variable: port.dtypes for port in (*operator.inputs, *operator.outputs)}
    return _Schema(
        operator.onnx_type,
        operator.library,
        binding.version,
        inputs=[parameter(port) for port in operator.inputs],
        outputs=[parameter(port) for port in operator.outputs],
        type_constraints=[
            (f"T_{name}", list(map(spell, allowed)), "") for name, allowed in variables.items()
        ],
        attributes=[
            _Schema.Attribute(
                attribute.name,
                getattr(_Schema.AttrType, ATTRIBUTE_TYPES[attribute.kind]),
                required=False,
            )
            for attribute in operator.attributes
        ],
    )


def _translator(binding: Binding) -> Callable[..., Any]:
    operator = binding.operator
    opset = onnxscript.values.Opset(operator.library, binding.version)
    make_node = onnxscript.values.Op(opset, operator.onnx_type, _schema(binding))

    def translate(*args: Any) -> Any:
        inputs, values = operator.complete(args)
        for attribute, value in zip(operator.attributes, values, strict=True):
            items = value if isinstance(value, list | tuple) else [value]
            if any(isinstance(item, onnxscript.ir.Value) for item in items):
                raise not_constant(operator, attribute)
        return make_node(*inputs, **node_attributes(operator, values))

    translate.__name__ = operator.name
    return translate


def translation_table() -> dict[Any, Callable[..., Any]]:
    """A `custom_translation_table` for torch.onnx.export, covering every loaded library."""
    registry.built_in()
    return {
        overload: _translator(binding)
        for overload, binding in BINDINGS.items()
        if binding.operator.backward_of is None
    }
