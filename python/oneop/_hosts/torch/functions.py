"""Generates an operator's typed function, which runs, scripts, traces and compiles."""

import re
import sys
import typing
from collections.abc import Callable, Sequence
from typing import Any, List, Union  # noqa: UP035 (TorchScript's spellings)

import torch
from torch import Tensor

from oneop import _signatures
from oneop._abi import Flag, Kind
from oneop._errors import ArgumentError
from oneop._table import Attribute
from oneop._torch import private
from oneop._torch.binding import Binding
from oneop._torch.reference import execute
from oneop._torch.symbolic import not_constant


def _script_floats(value: Union[int, float, List[int], List[float]]) -> List[float]:  # noqa: UP006, UP007
    if isinstance(value, int):
        return [float(value)]
    elif isinstance(value, float):
        return [value]
    elif torch.jit.isinstance(value, List[int]):  # noqa: UP006
        return [float(item) for item in value]
    else:
        return [float(item) for item in value]


def _floats(value: Any) -> Any:
    if isinstance(value, (int, float)):
        return [float(value)]
    # NumPy's and PyTorch's arrays and scalars have tolist().
    return (
        value
        if isinstance(value, (list, tuple)) or not hasattr(value, "tolist")
        else _floats(value.tolist())
    )


def _tensor(value: Any, first: Any) -> Any:
    """Turns a NumPy array into a tensor beside `first`, and leaves the rest to PyTorch."""
    numpy = sys.modules.get("numpy")
    if numpy is None or not isinstance(value, numpy.ndarray):
        return value
    if not torch.compiler.is_compiling() and (
        not value.flags.writeable or min(value.strides, default=0) < 0
    ):
        value = value.copy()
    return torch.as_tensor(value, device=first.device if isinstance(first, Tensor) else None)


def _attribute_expression(attribute: Attribute, script: bool) -> str:
    name = attribute.name
    given = (
        f"{'_script_floats' if script else '_floats'}({name})"
        if attribute.kind == Kind.FLOATS
        else name
    )
    if _signatures.defaults_to_none(attribute):
        item = "int" if attribute.kind == Kind.INTS else "float"
        default = f"torch.jit.annotate(List[{item}], {attribute.default})".replace("inf", "1e999")
        return f"({default} if {name} is None else {given})"
    if Flag.OPTIONAL in attribute.flags and given != name:
        return f"(None if {name} is None else {given})"
    return given


def _trace(binding: Binding, inputs: Sequence[Any], attributes: Sequence[Any]) -> Any:
    """While torch.jit traces, an extent taken from a tensor is itself a tensor. The tracer cannot
    pass that to a custom operator, but a scripted call can, and so keeps the extent dynamic."""
    operator = binding.operator
    scope = {"torch": torch, "Tensor": Tensor, "List": typing.List}  # noqa: UP006
    tensors = {f"input_{i}": it for i, it in enumerate(inputs) if it is not None}
    words = [f"input_{i}" if it is not None else "None" for i, it in enumerate(inputs)]
    dynamic = False
    for attribute, value in zip(operator.attributes, attributes, strict=True):
        items = list(value) if isinstance(value, list | tuple) else [value]
        if Flag.SYMBOLIC not in attribute.flags or not any(isinstance(it, Tensor) for it in items):
            words.append(repr(items if isinstance(value, tuple) else value))
            continue
        if torch.onnx.is_in_onnx_export():
            raise not_constant(operator, attribute)
        dynamic = True
        for i, item in enumerate(items):
            if isinstance(item, Tensor):
                tensors[f"{attribute.name}_{i}"] = item
                items[i] = f"int({attribute.name}_{i})"
        spelled = ", ".join(map(str, items))
        words.append(f"[{spelled}]" if attribute.kind == Kind.INTS else spelled)
    if not dynamic:
        return binding.overload(*inputs, *attributes)
    source = (
        f"def call({', '.join(f'{name}: Tensor' for name in tensors)}):\n"
        f"    return torch.ops.{operator.library}.{operator.name}({', '.join(words)})\n"
    )
    scope |= {"inf": float("inf"), "nan": float("nan")}
    call = execute(source, f"oneop_trace_{abs(hash(source))}", scope)["call"]
    return torch.jit.script_if_tracing(call)(*tensors.values())


def _make_call(binding: Binding) -> Callable[..., Any]:
    """Calls the operator. In plain eager code it goes round the Python autograd kernel, which costs
    more than a small operator does."""
    overload, function = binding.overload, binding.function
    dispatch = private.unwrapped(overload)

    def call(inputs: tuple[Any, ...], attributes: tuple[Any, ...]) -> Any:
        if torch.compiler.is_compiling():
            return overload(*inputs, *attributes)
        try:
            if private.in_torch_func() or private.in_forward_mode():
                return overload(*inputs, *attributes)
            if private.tracing():
                return _trace(binding, inputs, attributes)
            if (
                function is not None
                and torch.is_grad_enabled()
                and private.any_requires_grad(*inputs)
            ):
                if private.any_autocast():
                    return overload(*inputs, *attributes)
                return function.apply(attributes, *inputs)
            with private.below_autograd():
                return dispatch(*inputs, *attributes)
        except (RuntimeError, ValueError) as problem:
            if re.match(rf"{binding.operator.qualified_name}: [\w ]+: expected ", str(problem)):
                raise ArgumentError(str(problem)) from None
            raise

    return call


def generate(binding: Binding) -> Callable[..., Any]:
    operator = binding.operator
    names = [port.name for port in operator.inputs]
    scripted = [*names, *(_attribute_expression(it, script=True) for it in operator.attributes)]
    inputs = "".join(
        f"{it} if isinstance({it}, Tensor) else _tensor({it}, {names[0]}), " for it in names
    )
    attributes = "".join(
        f"{_attribute_expression(it, script=False)}, " for it in operator.attributes
    )
    visible = _signatures.visible_outputs(operator)
    result = (
        "_result" if len(operator.outputs) == 1 else ", ".join(f"_result[{i}]" for i in visible)
    )
    source = (
        f"{_signatures.header(operator, script=True)}\n"
        "    if torch.jit.is_scripting():\n"
        f"        _result = torch.ops.{operator.library}.{operator.name}({', '.join(scripted)})\n"
        "    else:\n"
        f"        _result = _call(({inputs}), ({attributes}))\n"
        f"    return {result}\n"
    )
    scope = {name: getattr(typing, name) for name in ("List", "Optional", "Tuple", "Union")}
    scope |= {"torch": torch, "Tensor": Tensor, "_call": _make_call(binding)}
    scope |= {helper.__name__: helper for helper in (_floats, _script_floats, _tensor)}
    module = f"oneop_function_{operator.library}_{operator.name}"
    function = execute(source, module, scope)[operator.name]
    function.__doc__ = _signatures.docstring(operator)
    return function
