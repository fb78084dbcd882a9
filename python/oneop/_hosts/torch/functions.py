"""Generates an operator's typed function, which runs, scripts, traces and compiles."""

import builtins
import contextlib
import ctypes
import sys
import typing
from collections.abc import Callable, Sequence
from typing import Any, List, Union  # noqa: UP035 (TorchScript's spellings)

import torch
from torch import Tensor

from oneop._core import signatures
from oneop._core.abi import Flag, Kind
from oneop._core.table import Attribute
from oneop._errors import ArgumentError
from oneop._hosts.torch import autograd, fake, private
from oneop._hosts.torch.binding import Binding
from oneop._hosts.torch.reference import execute
from oneop._hosts.torch.symbolic import not_constant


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


def _tensor(value: Any, inputs: tuple[Any, ...]) -> Any:
    """Turns a NumPy array into a tensor beside the first input, and leaves the rest to PyTorch."""
    numpy = sys.modules.get("numpy")
    if numpy is None or not isinstance(value, numpy.ndarray):
        return value
    # PyTorch would not notice a change to an array that it had saved for the backward pass.
    if not torch.compiler.is_compiling() and (
        not value.flags.writeable
        or min(value.strides, default=0) < 0
        or (torch.is_grad_enabled() and private.any_requires_grad(*inputs))
    ):
        value = value.copy()
    return torch.as_tensor(
        value, device=inputs[0].device if isinstance(inputs[0], Tensor) else None
    )


def _attribute_expression(attribute: Attribute, script: bool) -> str:
    name = attribute.name
    given = (
        f"{'_script_floats' if script else '_floats'}({name})"
        if attribute.kind == Kind.FLOATS
        else name
    )
    if signatures.defaults_to_none(attribute):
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
    tensors = {f"input_{i}": tensor for i, tensor in enumerate(inputs) if tensor is not None}
    words = [f"input_{i}" if tensor is not None else "None" for i, tensor in enumerate(inputs)]
    dynamic = False
    for attribute, value in zip(operator.attributes, attributes, strict=True):
        items = list(value) if isinstance(value, list | tuple) else [value]
        if Flag.SYMBOLIC not in attribute.flags or not any(
            isinstance(item, Tensor) for item in items
        ):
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


def _refusal(binding: Binding, problem: Exception, *arguments: Any) -> ArgumentError | None:
    """The library's refusal of an argument, if that is what PyTorch has turned into `problem`."""
    refusal = ""
    if binding.file.table_version > 1:
        binding.file.handle.oneop_torch_last_refusal.restype = ctypes.c_char_p
        refusal = binding.file.handle.oneop_torch_last_refusal().decode(errors="replace")
    else:  # it keeps no record, so it is asked again
        with contextlib.suppress(AttributeError, TypeError):
            try:
                fake.infer(binding.operator, *arguments)
            except ArgumentError as again:
                refusal = str(again)
    return ArgumentError(str(problem)) if refusal and str(problem).startswith(refusal) else None


def _make_call(binding: Binding) -> Callable[..., Any]:
    """Calls the operator. In plain eager code it goes round the Python autograd kernel, which costs
    more than a small operator does."""
    overload, function = binding.overload, binding.function
    dispatch = private.unwrapped(overload)

    def call(inputs: tuple[Any, ...], attributes: tuple[Any, ...]) -> Any:
        if binding.retired:  # its defaults may no longer be the library's
            binding.refuse_if_retired("take this function from the library again")
        if torch.compiler.is_compiling():
            return overload(*inputs, *attributes)
        try:
            if private.in_torch_func():  # the dispatcher unwraps the tensors, a level at a time
                return overload(*inputs, *attributes)
            if private.tracing():
                return _trace(binding, inputs, attributes)
            route = autograd.route(binding, inputs)
            if route is autograd.KERNEL:
                with private.below_autograd():
                    return dispatch(*inputs, *attributes)
            if route is autograd.RECORD and not private.any_autocast():
                return function.apply(attributes, *inputs)
            return overload(*inputs, *attributes)
        except (RuntimeError, ValueError) as problem:
            if (refusal := _refusal(binding, problem, inputs, attributes)) is not None:
                raise refusal from None
            raise

    return call


def generate(binding: Binding) -> Callable[..., Any]:
    operator = binding.operator
    names = [port.name for port in operator.inputs]
    scripted = [
        *names,
        *(_attribute_expression(attribute, script=True) for attribute in operator.attributes),
    ]
    # An argument may have any name that does not start with an underscore.
    inputs = "".join(
        f"{name} if _isinstance({name}, _Tensor) else _tensor({name}, ({', '.join(names)},)), "
        for name in names
    )
    attributes = "".join(
        f"{_attribute_expression(attribute, script=False)}, " for attribute in operator.attributes
    )
    visible = signatures.visible_outputs(operator)
    result = (
        "_result" if len(operator.outputs) == 1 else ", ".join(f"_result[{i}]" for i in visible)
    )
    source = (
        f"{signatures.header(operator, script=True)}\n"
        "    if torch.jit.is_scripting():\n"
        f"        _result = torch.ops.{operator.library}.{operator.name}({', '.join(scripted)})\n"
        "    else:\n"
        f"        _result = _call(({inputs}), ({attributes}))\n"
        f"    return {result}\n"
    )
    scope = {name: getattr(typing, name) for name in ("List", "Optional", "Tuple", "Union")}
    scope |= {"torch": torch, "Tensor": Tensor, "_call": _make_call(binding)}
    scope |= {"_Tensor": Tensor, "_isinstance": isinstance}
    scope |= {helper.__name__: helper for helper in (_floats, _script_floats, _tensor)}
    module = f"oneop_function_{operator.library}_{operator.name}"
    members = execute(source, module, scope)
    function = members[operator.name]
    # TorchScript looks the annotations up there, so the function must not hide a type.
    if operator.name in scope or hasattr(builtins, operator.name):
        members[operator.name] = (vars(builtins) | scope)[operator.name]
    function._jit_override_qualname = f"__torch__.{module}.{operator.name}"  # __module__ has a path
    function.__doc__ = signatures.docstring(operator)
    return function
