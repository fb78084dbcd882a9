"""A call while torch.jit traces, when a number taken from a tensor is itself a tensor."""

import typing
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from oneop._core.abi import Kind
from oneop._core.source import execute
from oneop._core.table import Described
from oneop._errors import OneopError
from oneop._hosts.torch import fake, mutation, private, proxies, symbolic
from oneop._hosts.torch.binding import Binding

_CASTS = {Kind.FLOAT: "float", Kind.FLOATS: "float", Kind.BOOL: "bool"}


def _scripted(binding: Binding, inputs: Sequence[Any], attributes: Sequence[Any]) -> Any:
    """The tracer cannot pass such a number to a custom operator, but a scripted call can."""
    operator = binding.operator
    tensors = {f"input_{i}": tensor for i, tensor in enumerate(inputs) if tensor is not None}
    names = [f"input_{i}" if tensor is not None else "None" for i, tensor in enumerate(inputs)]
    words = []
    for attribute, value in zip(operator.attributes, attributes, strict=True):
        items = list(value) if isinstance(value, list | tuple) else [value]
        if not any(isinstance(item, Tensor) for item in items):
            words.append(repr(items if isinstance(value, tuple) else value))
            continue
        kind = _CASTS.get(attribute.kind, "int")
        for i, item in enumerate(items):
            name = f"attribute_{len(tensors)}"
            if isinstance(item, Tensor):
                tensors[name] = item
            # The optimiser would drop a float() that only undoes the tracer's wrapping of an int.
            name += ".double()" * (kind == "float")
            items[i] = f"{kind}({name if isinstance(item, Tensor) else repr(item)})"
        spelled = ", ".join(items)
        words.append(f"[{spelled}]" if attribute.kind in (Kind.INTS, Kind.FLOATS) else spelled)
    call = (
        f"torch.ops.{operator.library}.{operator.name}({', '.join(operator.arrange(names, words))})"
    )
    source = f"def call({', '.join(f'{name}: Tensor' for name in tensors)}):\n    return {call}\n"
    scope = {"torch": torch, "Tensor": Tensor, "List": typing.List}  # noqa: UP006
    scope |= {"inf": float("inf"), "nan": float("nan")}
    function = execute(source, f"oneop_trace_{abs(hash(source))}", scope)["call"]
    return torch.jit.script_if_tracing(function)(*tensors.values())


def _as_node(binding: Binding, inputs: Sequence[Any], attributes: Sequence[Any]) -> Any:
    """The ONNX exporter hands every tensor of an autograd.Function to its `symbolic`."""
    arguments = [list(inputs), list(attributes)]
    tensors = [leaf for leaf in private.tree_leaves(arguments) if isinstance(leaf, Tensor)]
    found: list[Described] = []

    def replaced(values: Sequence[Any]) -> Any:
        given = iter(values)
        return private.tree_map_only(Tensor, lambda _: next(given), arguments)

    class Node(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *own: Tensor) -> Any:
            own_inputs, traced = replaced(own)
            with private.untraced(), private.below_autograd():
                numbers = private.tree_map_only(Tensor, Tensor.tolist, traced)
                outputs = binding.outputs(own_inputs, numbers)
            found.extend(Described(fake.dtype_name(y.dtype), [None] * y.dim()) for y in outputs)
            return mutation.as_result(outputs)

        @staticmethod
        def symbolic(graph: Any, *values: Any) -> Any:
            own_inputs, traced = replaced(values)
            return symbolic.node(graph, binding.operator, own_inputs, traced, found)

    return mutation.as_tuple(Node.apply(*tensors))


def _refuse_later_reads(subject: str, base: Tensor) -> None:
    """After a write to a view, the ONNX exporter would give readers of its base the old values. So
    they get a step that cannot be exported, which the exporter drops if there are none."""

    class Stale(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor) -> Tensor:
            return x.clone()

        @staticmethod
        def symbolic(graph: Any, x: Any) -> Any:
            raise OneopError(
                f"{subject}: it is a view of a tensor that the model reads later, where "
                "dynamo=False would lose the write. Export with dynamo=True"
            )

    private.trace_as(base, Stale.apply(base))


def call(binding: Binding, inputs: Sequence[Any], attributes: Sequence[Any]) -> Any:
    operator = binding.operator
    items = (item for value in attributes for item in mutation.as_tuple(value))
    is_traced = any(isinstance(item, Tensor) for item in items)
    if not torch.onnx.is_in_onnx_export():
        return (_scripted if is_traced else Binding.call)(binding, inputs, attributes)
    if not (is_traced or operator.mutated or proxies.portable.get()):
        return binding.call(inputs, attributes)
    if proxies.portable.get():
        result = binding.portable(*operator.arrange(inputs, attributes))
    else:
        result = binding.write_back(inputs, _as_node(binding, inputs, attributes))
    for i in operator.mutated:
        if (base := private.base_of(inputs[i])) is not inputs[i]:
            _refuse_later_reads(f"{operator.qualified_name}: {operator.inputs[i].name}", base)
    return result
