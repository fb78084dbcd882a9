"""The ways in which a call can run unless it takes the shortcut, and the choice among them.

Each route takes a binding, the inputs and the attributes, and gives the operator's result.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from oneop._core.abi import Flag
from oneop._hosts.torch import mutation, private, proxies, second_order, tracing, varying
from oneop._hosts.torch.binding import Binding

Values = Sequence[Any]
Route = Callable[[Binding, Values, Values], Any]


def choose(binding: Binding, inputs: Values, attributes: Values) -> Route:
    """The route to whatever watches calls, such as a mode or a tracer."""
    if private.tracing():
        return tracing.call
    if varying.any_marked(attributes):  # which no schema can pass
        return choose_for_autograd(binding, inputs, attributes)
    return Binding.call


def choose_for_autograd(binding: Binding, inputs: Values, attributes: Values) -> Route:
    """The route on from there. The dispatcher's autograd kernel takes it."""
    if _lacks_a_node(binding, attributes) and proxies.is_exporting_to_onnx():
        return _as_reference_nodes if proxies.portable.get() else _through_proxy
    if binding.function is not None:
        if private.in_forward_mode() and any(map(has_tangent, inputs)):
            return _forward_mode
        if torch.is_grad_enabled() and private.any_requires_grad(*inputs):
            return _transformed if private.in_torch_func() else recorded
    if any(private.would_misplace(inputs[i]) for i in binding.operator.mutated):
        return _through_proxy
    return kernel


def call(binding: Binding, inputs: Values, attributes: Values) -> Any:
    result = binding.shortcut(*binding.operator.arrange(inputs, attributes))
    if result is not NotImplemented:
        return result
    return choose(binding, inputs, attributes)(binding, inputs, attributes)


def _lacks_a_node(binding: Binding, attributes: Values) -> bool:
    """The ONNX exporter translates only a call of the operator's own schema, with no mutation."""
    return bool(binding.operator.mutated) or varying.any_marked(attributes)


def has_tangent(value: Any) -> bool:
    return isinstance(value, Tensor) and forward_ad.unpack_dual(value).tangent is not None


def kernel(binding: Binding, inputs: Values, attributes: Values) -> Any:
    with private.below_autograd():
        return proxies.call(binding, inputs, attributes)


def recorded(binding: Binding, inputs: Values, attributes: Values) -> Any:
    """The backward pass may need the values that are about to be overwritten, so the kernel changes
    copies."""
    copies = mutation.with_copies(binding.operator, inputs)
    outputs = binding.function.apply(False, attributes, *copies)
    return binding.write_back(inputs, mutation.as_tuple(outputs))


def _forward_mode(binding: Binding, inputs: Values, attributes: Values) -> Any:
    if not second_order.applies(binding):
        return binding.by_reference(inputs, attributes, "forward-mode differentiation")
    pairs = [(x, None) if x is None else forward_ad.unpack_dual(x) for x in inputs]
    primals, moves = zip(*pairs, strict=True)
    outputs = mutation.as_tuple(call(binding, primals, attributes))
    tangents = second_order.tangents(call, binding, primals, moves, attributes)
    return mutation.as_result(
        [
            forward_ad.make_dual(y, tangent)
            if y.is_floating_point() and Flag.AUXILIARY not in port.flags
            else y
            for port, y, tangent in zip(binding.operator.outputs, outputs, tangents, strict=True)
        ]
    )


def _transformed(binding: Binding, inputs: Values, attributes: Values) -> Any:
    """torch.func may differentiate again, which a reference can always do."""
    has_kernels = binding.backward is not None or binding.forward is not None
    if not has_kernels or (binding.reference is not None and not second_order.applies(binding)):
        return binding.by_reference(inputs, attributes, "torch.func")
    copies = mutation.with_copies(binding.operator, inputs)
    outputs = private.apply_at_one_level(binding.function, False, attributes, *copies)
    return binding.write_back(inputs, mutation.as_tuple(outputs))


def _through_proxy(binding: Binding, inputs: Values, attributes: Values) -> Any:
    """One step of the graph gives the new values, and PyTorch's own copy_() writes them."""
    return binding.write_back(inputs, proxies.outputs(binding, inputs, attributes))


def _as_reference_nodes(binding: Binding, inputs: Values, attributes: Values) -> Any:
    return binding.portable(*binding.operator.arrange(inputs, attributes))


def make_compiled_call(binding: Binding) -> Callable[[Values, Values], Any]:
    """The call that torch.compile and torch.export trace when an attribute varies. Their graph then
    serves its other values too."""

    def compiled_call(inputs: Values, attributes: Values) -> Any:
        # A saved program, a transform and a tensor subclass each need the operator's own schema.
        if (
            (torch.compiler.is_exporting() and not proxies.is_exporting_to_onnx())
            or private.in_torch_func()
            or any(map(private.is_wrapper, inputs))
        ):
            return binding.call(inputs, attributes)
        inputs = binding.autocast(inputs)
        attributes = varying.mark(binding.operator, inputs, attributes)
        if torch.is_grad_enabled() and not torch.compiler.is_exporting():
            attributes = tuple(map(proxies.kept, attributes))
        return call(binding, inputs, attributes)

    private.trace_as_one_step(compiled_call)
    return compiled_call
