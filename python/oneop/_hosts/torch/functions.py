"""Generates an operator's typed function, which runs, scripts, traces and compiles."""

import builtins
import sys
import types
import typing
from collections.abc import Callable
from typing import Any, List, Union  # noqa: UP035 (TorchScript's spellings)

import torch
from torch import Tensor

from oneop._core import signatures, values
from oneop._core.abi import Flag, Kind
from oneop._core.source import execute
from oneop._core.table import Attribute, Operator
from oneop._errors import ArgumentError
from oneop._hosts.torch import private, refusals, routes, varying
from oneop._hosts.torch.binding import Binding


def _script_floats(value: Union[int, float, List[int], List[float]]) -> List[float]:  # noqa: UP006, UP007
    if isinstance(value, int):
        return [float(value)]
    elif isinstance(value, float):
        return [value]
    elif torch.jit.isinstance(value, List[int]):  # noqa: UP006
        return [float(item) for item in value]
    else:
        return [float(item) for item in value]


def _numpy_as_tensor(value: Any) -> Any:
    """To Dynamo a NumPy number is an array, of whose value it knows nothing."""
    if isinstance(value, (list, tuple)):
        return [_numpy_as_tensor(item) for item in value]
    numpy = sys.modules.get("numpy")
    is_numpy = numpy is not None and isinstance(value, (numpy.ndarray, numpy.generic))
    return torch.as_tensor(value) if is_numpy else value


def _floats(value: Any) -> Any:
    if type(value) is float:
        return [value]
    if torch.compiler.is_dynamo_compiling():
        value = _numpy_as_tensor(value)
    if isinstance(value, (int, float, torch.SymInt, torch.SymFloat)):
        return [torch.sym_float(value)]
    if isinstance(value, Tensor) and value.dim() <= 1:  # tolist() would hide it from a tracer
        return list(value.unbind()) if value.dim() else [value]
    # NumPy's arrays and scalars have tolist().
    return (
        value
        if isinstance(value, (list, tuple)) or not hasattr(value, "tolist")
        else _floats(value.tolist())
    )


def _constant(subject: str, value: Any) -> Any:
    """Refuses a float attribute that is being trained, since it would get no gradient."""
    for item in value if isinstance(value, (list, tuple)) else [value]:
        if isinstance(item, Tensor) and (
            (item.requires_grad and torch.is_grad_enabled())
            or (private.in_forward_mode() and routes.has_tangent(item))
        ):
            raise ArgumentError(
                f"{subject}: expected a constant, got a tensor that needs a gradient. Detach it, "
                "or declare it as an input of the operator"
            )
    return value


def _is_not_whole(value: Any) -> bool:
    """Whether it is one of the things that PyTorch would quietly make into integers or a bool."""
    if isinstance(value, (list, tuple)):
        return any(_is_not_whole(item) for item in value)
    if isinstance(value, Tensor):
        return value.is_floating_point()
    numpy = sys.modules.get("numpy")
    if numpy is not None and isinstance(value, (numpy.ndarray, numpy.generic)):
        return value.dtype.kind not in "biu"
    return value is None or isinstance(value, (float, bytes, bytearray, set, frozenset, dict))


def _tensor(value: Any, inputs: tuple[Any, ...]) -> Any:
    """Turns a NumPy array into a tensor beside the first input, and leaves the rest to PyTorch."""
    numpy = sys.modules.get("numpy")
    if numpy is None or not isinstance(value, numpy.ndarray):
        return value
    # PyTorch would not notice a change to an array that it had saved for the backward pass.
    is_real = not torch.compiler.is_compiling()
    if is_real and (
        min(value.strides, default=0) < 0
        or not (value.dtype.isnative and value.flags.aligned)
        or (torch.is_grad_enabled() and private.any_requires_grad(*inputs))
    ):
        value = value.astype(value.dtype.newbyteorder("="), order="C")
    elif is_real and not value.flags.writeable:
        # PyTorch would warn, though no kernel writes to an input.
        interface = value.__array_interface__ | {"data": (value.ctypes.data, False)}
        value = numpy.asarray(types.SimpleNamespace(__array_interface__=interface, owner=value))
    return torch.as_tensor(
        value, device=inputs[0].device if isinstance(inputs[0], Tensor) else None
    )


def _first(tensor: Tensor, count: Tensor) -> Tensor:
    """The part of an output that is in use. Each tracer follows its size, and ONNX gets a Slice."""
    if torch.jit.is_scripting():
        return tensor[: int(count)]
    else:
        if torch.jit.is_tracing():
            return tensor[:count]
        length: Any = count.item()
        private.check(length >= 0)
        private.check(length <= tensor.shape[0])
        return tensor.narrow(0, 0, length)


def _attribute_expression(operator: Operator, attribute: Attribute, script: bool) -> str:
    name = attribute.name
    given = (
        f"{'_script_floats' if script else '_floats'}({name})"
        if attribute.kind == Kind.FLOATS
        else name
    )
    if attribute.kind in (Kind.FLOAT, Kind.FLOATS) and not script:
        checked = f"_constant('{operator.qualified_name}: {name}', {given})"
        usual = name if attribute.kind == Kind.FLOAT else f"[{name}]"
        given = f"({usual} if _type({name}) is _float else {checked})"
    if signatures.defaults_to_none(attribute):
        item = "int" if attribute.kind == Kind.INTS else "float"
        default = f"torch.jit.annotate(List[{item}], {attribute.default})".replace("inf", "1e999")
        return f"({default} if {name} is None else {given})"
    if Flag.OPTIONAL in attribute.flags and given != name:
        return f"(None if {name} is None else {given})"
    return given


def _make_call(binding: Binding) -> Callable[..., Any]:
    operator, file = binding.operator, binding.file
    is_compiling, call_compiled = torch.compiler.is_compiling, routes.make_compiled_call(binding)
    numbers = tuple(i for i, each in enumerate(operator.attributes) if varying.may_vary(each))
    overload = binding.overload
    whole = tuple(
        (i, Flag.OPTIONAL in each.flags)
        for i, each in enumerate(operator.attributes)
        if each.kind in (Kind.INT, Kind.INTS, Kind.BOOL)
    )

    def expect_whole(attributes: tuple[Any, ...]) -> None:
        for i, is_optional in whole:
            if _is_not_whole(attributes[i]) and not (is_optional and attributes[i] is None):
                values.checked(operator, attributes)

    def call(args: tuple[Any, ...], inputs: tuple[Any, ...], attributes: tuple[Any, ...]) -> Any:
        if file.retired:  # its defaults may no longer be the library's
            file.refuse_if_retired(operator)
        if is_compiling():  # Dynamo reads this code, and cannot follow choose()
            if torch.compiler.is_dynamo_compiling():
                attributes = tuple([_numpy_as_tensor(value) for value in attributes])
            expect_whole(attributes)
            if any(varying.varies(attributes[i]) for i in numbers):
                return call_compiled(inputs, attributes)
            return overload(*args)
        expect_whole(attributes)
        return refusals.run(routes.choose(binding, inputs, attributes), binding, inputs, attributes)

    return call


def generate(binding: Binding) -> Callable[..., Any]:
    operator = binding.operator
    names = [port.name for port in operator.inputs]
    scripted = operator.arrange(
        names,
        [
            _attribute_expression(operator, attribute, script=True)
            for attribute in operator.attributes
        ],
    )
    # An argument may have any name that does not start with an underscore. A change to a tensor
    # made from an array might not reach the array, so a mutated input is not converted.
    inputs = "".join(
        f"{name}, "
        if i in operator.mutated
        else f"{name} if _isinstance({name}, _Tensor) else _tensor({name}, ({', '.join(names)},)), "
        for i, name in enumerate(names)
    )
    given = [_attribute_expression(operator, each, script=False) for each in operator.attributes]
    attributes = "".join(f"{value}, " for value in given)
    args = operator.arrange(
        [f"_inputs[{i}]" for i in range(len(names))],
        [f"_attributes[{i}]" for i in range(len(operator.attributes))],
    )
    returned = "_results" if operator.result_count == 1 else signatures.returned(operator)
    source = (
        f"{signatures.header(operator, signatures.SCRIPT)}\n"
        "    if torch.jit.is_scripting():\n"
        f"        _results = torch.ops.{operator.library}.{operator.name}({', '.join(scripted)})\n"
        "    else:\n"
        "        _results = _declined\n"
        "        if not _is_dynamo_compiling():\n"
        f"            _results = _shortcut({', '.join(operator.arrange(names, given))})\n"
        "        if _results is _declined:\n"
        f"            _inputs, _attributes = ({inputs}), ({attributes})\n"
        f"            _results = _call(({', '.join(args)},), _inputs, _attributes)\n"
        f"    return {returned}\n"
    )
    scope = {name: getattr(typing, name) for name in ("List", "Optional", "Tuple", "Union")}
    scope |= {"torch": torch, "Tensor": Tensor, "_call": _make_call(binding)}
    scope |= {"_Tensor": Tensor, "_isinstance": isinstance, "_type": type, "_float": float}
    scope |= {"_shortcut": binding.shortcut, "_declined": NotImplemented}
    scope |= {"_is_dynamo_compiling": torch.compiler.is_dynamo_compiling}
    helpers = _constant, _first, _floats, _script_floats, _tensor
    scope |= {helper.__name__: helper for helper in helpers}
    module = f"oneop_function_{operator.library}_{operator.name}"
    members = execute(source, module, scope)
    function = members[operator.name]
    # TorchScript looks the annotations up there, so the function must not hide a type.
    if operator.name in scope or hasattr(builtins, operator.name):
        members[operator.name] = (vars(builtins) | scope)[operator.name]
    function._jit_override_qualname = f"__torch__.{module}.{operator.name}"  # __module__ has a path
    function.__doc__ = signatures.docstring(operator)
    return function
