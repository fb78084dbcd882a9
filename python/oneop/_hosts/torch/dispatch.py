"""Registers the Python kernels that surround a library's C++ ones in PyTorch's dispatcher."""

from functools import partial
from typing import Any

import torch

from oneop._hosts.torch import autograd, fake, private
from oneop._hosts.torch.binding import Binding


def _fake(binding: Binding, *args: Any) -> Any:
    return binding.result(fake.allocate(binding.operator, *binding.operator.complete(args)))


def _fallback(binding: Binding, *args: Any) -> Any:
    """For a device with no kernel."""
    inputs, attributes = binding.operator.complete(args)
    outputs = fake.allocate(binding.operator, inputs, attributes)
    values = binding.need_reference(f"running on {inputs[0].device.type}")(inputs, attributes)
    return binding.result([out.copy_(value) for out, value in zip(outputs, values, strict=True)])


def _autograd(binding: Binding, *args: Any) -> Any:
    inputs, attributes = binding.operator.complete(args)
    route = autograd.route(binding, inputs)
    if route is autograd.KERNEL:
        with private.below_autograd():
            return binding.overload(*args)
    if route is autograd.RECORD:
        return binding.function.apply(attributes, *inputs)
    return binding.by_reference(inputs, attributes, route)


def _vmap(binding: Binding, *args: Any) -> Any:
    return binding.by_reference(*binding.operator.complete(args), "vmap")


def _autocast(binding: Binding, key: str, *args: Any) -> Any:
    inputs, attributes = binding.operator.complete(args)
    inputs = binding.autocast(inputs)
    with private.without_key(key):
        return binding.overload(*inputs, *attributes)


def register(handle: torch.library.Library, binding: Binding) -> None:
    operator = binding.operator
    if any(port.floating for port in operator.outputs):
        binding.function = autograd.make_function(binding)
    torch.library.register_fake(binding.overload, lambda *args: _fake(binding, *args), lib=handle)
    handle.impl(operator.name, partial(_fallback, binding), "CompositeExplicitAutograd")
    handle.impl(operator.name, partial(_autograd, binding), "Autograd")
    # A reference that cannot be exported branches on data, which vmap cannot do either. PyTorch
    # then loops over the kernel.
    if binding.reference is not None and binding.reference.exportable:
        handle.impl(operator.name, partial(_vmap, binding), "FuncTorchBatchedDecomposition")
    if any(port.autocast != "keep" for port in operator.inputs):
        for device in ("cpu", "cuda", "mps", "xpu"):
            key = f"Autocast{device.upper()}"
            handle.impl(operator.name, partial(_autocast, binding, key), key)
