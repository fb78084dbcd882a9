"""Registers the Python kernels that surround a library's C++ ones in PyTorch's dispatcher."""

from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from oneop import _hook
from oneop._torch import autograd, fake, private, reference, symbolic
from oneop._torch.binding import BINDINGS, PORTABLE, Binding

if TYPE_CHECKING:
    from oneop._library import LibraryFile

_handles: list[torch.library.Library] = []  # a registration ends when its handle is collected


def _fake(binding: Binding, *args: Any) -> Any:
    return binding.result(fake.allocate(binding.operator, *binding.operator.complete(args)))


def _fallback(binding: Binding, *args: Any) -> Any:
    """For a device with no kernel."""
    inputs, attributes = binding.operator.complete(args)
    outputs = fake.allocate(binding.operator, inputs, attributes)
    values = binding.need_reference(f"running on {inputs[0].device.type}")(inputs, attributes)
    return binding.result([out.copy_(value) for out, value in zip(outputs, values, strict=True)])


def _has_tangent(tensor: Tensor | None) -> bool:
    return tensor is not None and forward_ad.unpack_dual(tensor).tangent is not None


def _autograd(binding: Binding, *args: Any) -> Any:
    if PORTABLE.get():
        return binding.portable(*args)
    if binding.function is not None:
        inputs, attributes = binding.operator.complete(args)
        backward_mode = torch.is_grad_enabled() and private.any_requires_grad(*inputs)
        if private.in_forward_mode() and any(map(_has_tangent, inputs)):
            return binding.by_reference(inputs, attributes, "forward-mode differentiation")
        if backward_mode and private.in_torch_func():
            return binding.by_reference(inputs, attributes, "torch.func")
        if backward_mode:
            return binding.function.apply(attributes, *inputs)
    with private.below_autograd():
        return binding.overload(*args)


def _vmap(binding: Binding, *args: Any) -> Any:
    return binding.by_reference(*binding.operator.complete(args), "vmap")


def _autocast(binding: Binding, device: str, key: str, *args: Any) -> Any:
    cast = list(args)
    for i, (port, tensor) in enumerate(zip(binding.operator.inputs, args, strict=False)):
        if port.autocast == "keep" or tensor is None:
            continue
        if tensor.is_floating_point() and tensor.dtype != torch.float64:
            lower = port.autocast == "lower"
            cast[i] = tensor.to(torch.get_autocast_dtype(device) if lower else torch.float32)
    with private.without_key(key):
        return binding.overload(*cast)


def _register_operator(handle: torch.library.Library, binding: Binding) -> None:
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
            handle.impl(operator.name, partial(_autocast, binding, device, key), key)


def register(file: "LibraryFile") -> dict[str, Binding]:
    references = reference.read(file)
    namespace = getattr(torch.ops, file.name)
    bindings = {
        name: Binding(it, file.version, getattr(namespace, name).default, references.get(name))
        for name, it in file.operators.items()
    }
    for binding in bindings.values():
        if binding.operator.backward_of is not None:
            bindings[binding.operator.backward_of].backward = binding
    handle = torch.library.Library(file.name, "FRAGMENT")
    _handles.append(handle)
    for binding in bindings.values():
        _register_operator(handle, binding)
        BINDINGS[binding.overload] = binding

    def register_symbolics() -> None:
        for operator in file.forward_operators:
            symbolic.register(bindings[operator.name])

    _hook.after_import("torch.onnx", register_symbolics)
    return bindings
