"""Registers the Python kernels that surround a library's C++ ones in PyTorch's dispatcher."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from oneop._errors import ArgumentError
from oneop._hosts.torch import autograd, batching, fake, private, routes
from oneop._hosts.torch.binding import Binding


def _fake(binding: Binding, *args: Any) -> Any:
    return fake.result(binding.operator, *binding.operator.complete(args))


def _is_dense(tensor: torch.Tensor | None) -> bool:
    return tensor is None or tensor.layout == torch.strided


def _made_dense(binding: Binding, inputs: Sequence[Any]) -> list[Any]:
    """Autograd may hand over a sparse gradient, as from an embedding. A caller may not."""
    operator = binding.operator
    for port, tensor in zip(operator.inputs, inputs, strict=True):
        if not _is_dense(tensor) and not (operator.backward_of or operator.tangent_of):
            raise ArgumentError(
                f"{operator.qualified_name}: {port.name}: expected a dense tensor, got one with "
                f"the layout {tensor.layout}. Use to_dense()"
            )
    return [tensor if _is_dense(tensor) else tensor.to_dense() for tensor in inputs]


def _fallback(binding: Binding, *args: Any) -> Any:
    """For a device or a layout with no kernel."""
    inputs, attributes = binding.operator.complete(args)
    if not all(map(_is_dense, inputs)):
        return binding.call(_made_dense(binding, inputs), attributes)
    outputs = fake.allocate(binding.operator, inputs, attributes)
    values = binding.need_reference(f"running on {inputs[0].device.type}")(inputs, attributes)
    filled = [out.copy_(value) for out, value in zip(outputs, values, strict=True)]
    return binding.write_back(inputs, filled)


def _autograd(binding: Binding, *args: Any) -> Any:
    inputs, attributes = binding.operator.complete(args)
    return routes.choose_for_autograd(binding, inputs, attributes)(binding, inputs, attributes)


def _count_changes(binding: Binding, *args: Any) -> Any:
    """Otherwise autograd would use a saved tensor that has been overwritten."""
    operator = binding.operator
    for i in operator.mutated:
        torch.autograd.graph.increment_version(args[operator.inputs[i].position])
    with private.below_in_place():
        return binding.overload(*args)


def _unnegated(binding: Binding, *args: Any) -> Any:
    """For a view like z.conj().imag. PyTorch writes back to one only for its own operators."""
    inputs, attributes = binding.operator.complete(args)
    resolved = [None if tensor is None else tensor.resolve_neg() for tensor in inputs]
    return binding.write_back(inputs, binding.outputs(resolved, attributes))


def _autocast(binding: Binding, key: str, *args: Any) -> Any:
    inputs, attributes = binding.operator.complete(args)
    inputs = binding.autocast(inputs)
    with private.without_key(key):
        return binding.call(inputs, attributes)


def register(handle: torch.library.Library, binding: Binding) -> None:
    operator = binding.operator
    if any(port.floating for port in operator.outputs):
        binding.function = autograd.make_function(binding)
    torch.library.register_fake(binding.overload, lambda *args: _fake(binding, *args), lib=handle)
    handle.impl(operator.name, partial(_fallback, binding), "CompositeExplicitAutograd")
    handle.impl(operator.name, partial(_autograd, binding), "Autograd")
    if operator.mutated:
        handle.impl(operator.name, partial(_count_changes, binding), "ADInplaceOrView")
        handle.impl(operator.name, partial(_unnegated, binding), "Negative")
    batching.register(handle, binding)
    if any(port.autocast != "keep" for port in operator.inputs):
        for device in ("cpu", "cuda", "mps", "xpu"):
            key = f"Autocast{device.upper()}"
            handle.impl(operator.name, partial(_autocast, binding, key), key)
