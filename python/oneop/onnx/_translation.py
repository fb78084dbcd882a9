"""Kernel nodes from PyTorch's default ONNX exporter."""

from collections.abc import Callable
from typing import Any

import onnx
import onnxscript

from oneop import _abi, _library
from oneop._abi import Kind
from oneop._torch.binding import BINDINGS, Binding
from oneop._torch.symbolic import node_attributes, not_constant

_Schema = onnx.defs.OpSchema
_ATTRIBUTE_TYPES = {
    Kind.INT: _Schema.AttrType.INT,
    Kind.BOOL: _Schema.AttrType.INT,
    Kind.FLOAT: _Schema.AttrType.FLOAT,
    Kind.STRING: _Schema.AttrType.STRING,
    Kind.INTS: _Schema.AttrType.INTS,
    Kind.FLOATS: _Schema.AttrType.FLOATS,
}


def _schema(binding: Binding) -> onnx.defs.OpSchema:
    operator = binding.operator

    def parameter(port: Any) -> Any:
        options = _Schema.FormalParameterOption
        option = options.Optional if _abi.Flag.OPTIONAL in port.flags else options.Single
        return _Schema.FormalParameter(port.name, f"T_{port.variable}", param_option=option)

    def spell(dtype: str) -> str:
        return f"tensor({onnx.TensorProto.DataType.Name(_abi.DTYPE_NUMBERS[dtype]).lower()})"

    variables = {port.variable: port.dtypes for port in (*operator.inputs, *operator.outputs)}
    return _Schema(
        operator.onnx_type,
        operator.library,
        binding.version,
        inputs=[parameter(port) for port in operator.inputs],
        outputs=[parameter(port) for port in operator.outputs],
        type_constraints=[
            (f"T_{name}", list(map(spell, it)), "") for name, it in variables.items()
        ],
        attributes=[
            _Schema.Attribute(it.name, _ATTRIBUTE_TYPES[it.kind], required=False)
            for it in operator.attributes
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
    _library.loaded_files()
    return {
        overload: _translator(binding)
        for overload, binding in BINDINGS.items()
        if binding.operator.backward_of is None
    }
