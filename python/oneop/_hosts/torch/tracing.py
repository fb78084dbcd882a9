"""A call while torch.jit traces, when an extent taken from a tensor is itself a tensor."""

import typing
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from oneop._core.abi import Flag, Kind
from oneop._core.source import execute
from oneop._core.table import Described
from oneop._hosts.torch import fake, generic, mutation, private, symbolic
from oneop._hosts.torch.binding import Binding


def _scripted(binding: Binding, inputs: Sequence[Any], attributes: Sequence[Any]) -> Any:
    """The tracer cannot pass such an extent to a custom operator, but a scripted call can."""
    operator = binding.operator
    tensors = {f"input_{i}": tensor for i, tensor in enumerate(inputs) if tensor is not None}
    names = [f"input_{i}" if tensor is not None else "None" for i, tensor in enumerate(inputs)]
    words = []
    for attribute, value in zip(operator.attributes, attributes, strict=True):
        items = list(value) if isinstance(value, list | tuple) else [value]
        if Flag.SYMBOLIC not in attribute.flags:
            words.append(repr(items if isinstance(value, tuple) else value))
            continue
        for i, item in enumerate(items):
            if isinstance(item, Tensor):
                tensors[f"{attribute.name}_{i}"] = item
                items[i] = f"int({attribute.name}_{i})"
        spelled = ", ".join(map(str, items))
        words.append(
            f"[{spelled}]" if attribute.kind == Kind.INTS and value is not None else spelled
        )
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
            with private.untraced():
                numbers = private.tree_map_only(Tensor, Tensor.tolist, traced)
                outputs = binding.outputs(own_inputs, numbers)
            found.extend(Described(fake.dtype_name(y.dtype), [None] * y.dim()) for y in outputs)
            return mutation.as_result(outputs)

        @staticmethod
        def symbolic(graph: Any, *values: Any) -> Any:
            own_inputs, traced = replaced(values)
            return symbolic.node(graph, binding.operator, own_inputs, traced, found)

    return mutation.write_back(binding.operator, inputs, mutation.as_tuple(Node.apply(*tensors)))


def call(binding: Binding, inputs: Sequence[Any], attributes: Sequence[Any]) -> Any:
    operator = binding.operator
    traced = [
        attribute
        for attribute, value in zip(operator.attributes, attributes, strict=True)
        if any(isinstance(item, Tensor) for item in mutation.as_tuple(value))
    ]
    if not torch.onnx.is_in_onnx_export():
        if any(Flag.SYMBOLIC in attribute.flags for attribute in traced):
            return _scripted(binding, inputs, attributes)
    elif generic.portable.get():
        return binding.portable(*operator.arrange(inputs, attributes))
    elif traced or operator.mutated:
        return _as_node(binding, inputs, attributes)
    return binding.call(inputs, attributes)
