"""Operators that can stand for any other in a traced graph, where its own schema cannot.

A schema's `int` or `float` is a constant of the graph, so these take varying numbers as symbols and
tensors. And ONNX has no mutation, so `call_N` returns all N outputs. `update_N` changes its inputs
in place and returns the other N. Only torch.compile and ONNX export see them, and no saved file.
"""

import contextvars
import json
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from oneop._core import abi, imports, values
from oneop._core.abi import Flag, Kind
from oneop._core.table import Operator
from oneop._hosts.torch import fake, mutation, private, varying
from oneop._hosts.torch.binding import Binding, binding_of
from oneop._hosts.torch.varying import Varying

_NAMESPACE = "_oneop"  # no library's name starts with an underscore
_FLOATS = (Kind.FLOAT, Kind.FLOATS)
_handles: list[torch.library.Library] = []

# Set while oneop.onnx.export writes references in place of kernel nodes.
portable = contextvars.ContextVar("portable", default=False)


def is_exporting_to_onnx() -> bool:
    return torch.onnx.is_in_onnx_export() and not private.tracing()


def functional(count: int) -> Any:
    return getattr(getattr(torch.ops, _NAMESPACE), f"call_{count}").default


def _as_tensor(number: Any, dtype: torch.dtype) -> Tensor:
    """The compiler keeps a symbolic float only as a factor or a term."""
    if isinstance(number, Tensor):
        return number
    return torch.ones((), dtype=dtype, device="cpu") * number


def kept(value: Any) -> Any:
    """An attribute with copies of its tensors, which the model may change before the backward pass.
    The compiler would put off a plain clone() until then."""
    if not isinstance(value, Varying):
        return value
    copy = getattr(torch.ops, _NAMESPACE).copy.default
    return Varying(private.tree_map_only(Tensor, copy, value.value), value.placeholder)


def _encode(operator: Operator, inputs: Sequence[Any], attributes: Sequence[Any]) -> list[Any]:
    """The plan, the ints, and the numbers that go as tensors. The plan holds all else."""
    # This refuses a bad value before it is converted.
    fake.infer(operator, inputs, varying.placeholders(attributes))
    constants, run_time, ints = [], [], []
    numbers: list[Tensor] = []
    for i, (attribute, value) in enumerate(zip(operator.attributes, attributes, strict=True)):
        is_extent, is_float = Flag.SYMBOLIC in attribute.flags, attribute.kind in _FLOATS
        if is_extent and varying.varies(value):
            value = Varying(value, [0] * len(value) if attribute.kind == Kind.INTS else 0)
        # This fixes at its present value any symbol that is left.
        constants.append(values.exact(attribute, varying.placeholders([value])[0]))
        if not isinstance(value, Varying):
            continue
        items = mutation.as_tuple(value.value)
        as_tensors = is_float or (not is_extent and any(isinstance(x, Tensor) for x in items))
        run_time.append((i, as_tensors))
        if as_tensors:
            numbers += [_as_tensor(x, torch.float64 if is_float else torch.int64) for x in items]
        else:
            ints += [x.item() if isinstance(x, Tensor) else x for x in items]
    present = [tensor is not None for tensor in inputs]
    plan = json.dumps([operator.library, operator.name, present, constants, run_time])
    return [plan, ints, numbers]


def decode(
    plan: str,
    ints: Sequence[Any],
    numbers: Sequence[Any],
    tensors: Sequence[Any],
    mutated: Sequence[Any] = (),
) -> tuple[Binding, list[Any], list[Any]]:
    """The operator, its inputs and its attributes, of which the run-time ones are Varying."""
    library, name, present, attributes, run_time = json.loads(plan)
    binding = binding_of(library, name)
    operator = binding.operator
    sources = {False: iter(tensors), True: iter(mutated)}
    inputs = [
        next(sources[bool(mutated) and i in operator.mutated]) if is_present else None
        for i, is_present in enumerate(present)
    ]
    sources = {False: iter(ints), True: iter(numbers)}
    for i, as_tensors in run_time:
        attribute, placeholder = operator.attributes[i], attributes[i]
        items = [next(sources[as_tensors]) for _ in mutation.as_tuple(placeholder)]
        value = items if isinstance(placeholder, list) else items[0]
        attributes[i] = Varying(value, value if Flag.SYMBOLIC in attribute.flags else placeholder)
    return binding, inputs, attributes


def _run(plan: str, ints: list[int], numbers: list[Tensor], *tensors: list[Tensor]) -> Any:
    binding, inputs, attributes = decode(
        plan, ints, [number.item() for number in numbers], *tensors
    )
    with private.below_autograd():
        run = binding.call if len(tensors) > 1 else binding.outputs
        found = mutation.as_tuple(run(inputs, varying.actual(attributes)))
    if binding.operator.result_count > 0:
        varying.expect_traced_shapes(binding.operator, inputs, attributes, found)
    return mutation.as_result(found)


def _fake(plan: str, ints: list[Any], numbers: list[Tensor], *tensors: list[Tensor]) -> Any:
    binding, inputs, attributes = decode(plan, ints, numbers, *tensors)

    def allocate(own: Sequence[Any]) -> Any:
        return fake.result(binding.operator, own, varying.placeholders(attributes))

    if len(tensors) > 1:
        return allocate(inputs)
    return mutation.as_result(mutation.outputs_of(binding.operator, allocate, inputs))


def outputs(binding: Binding, inputs: Sequence[Any], attributes: Sequence[Any]) -> tuple[Any, ...]:
    """Binding.outputs() as one step of a graph, which has no gradient."""
    encoded = _encode(binding.operator, inputs, attributes)
    tensors = [tensor for tensor in inputs if tensor is not None]
    return mutation.as_tuple(functional(len(binding.operator.outputs))(*encoded, tensors))


def call(binding: Binding, inputs: Sequence[Any], attributes: Sequence[Any]) -> Any:
    """Binding.call(), for attributes that may be Varying. With those it has no gradient."""
    operator = binding.operator
    if not varying.any_marked(attributes):
        return binding.call(inputs, attributes)
    if not operator.mutated:
        return mutation.as_result(outputs(binding, inputs, attributes))
    update = getattr(getattr(torch.ops, _NAMESPACE), f"update_{operator.result_count}").default
    read = [x for i, x in enumerate(inputs) if x is not None and i not in operator.mutated]
    mutated = [inputs[i] for i in operator.mutated]
    return update(*_encode(operator, inputs, attributes), read, mutated)


def _define() -> None:
    _handles.append(handle := torch.library.Library(_NAMESPACE, "DEF"))
    handle.define("copy(Tensor number) -> Tensor")
    handle.impl("copy", torch.clone, "CompositeExplicitAutograd")
    torch.library.register_fake(f"{_NAMESPACE}::copy", lambda number: number.clone(), lib=handle)
    shared = "str plan, SymInt[] ints, Tensor[] numbers, Tensor[] inputs"
    for count in range(abi.MAX_TENSORS):
        for name, parameters, results in (
            (f"call_{count + 1}", shared, count + 1),
            (f"update_{count}", f"{shared}, Tensor(a!)[] mutated", count),
        ):
            handle.define(f"{name}({parameters}) -> ({', '.join(['Tensor'] * results)})")
            handle.impl(name, _run, "CompositeExplicitAutograd")
            torch.library.register_fake(f"{_NAMESPACE}::{name}", _fake, lib=handle)


imports.after_import("torch._dynamo", _define)
