"""Gradients: from the backward operator where it applies, and otherwise from the reference."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from oneop._core.abi import Flag
from oneop._hosts.torch import mutation, private, proxies, quick, routes, second_order
from oneop._hosts.torch.binding import Binding
from oneop._hosts.torch.reference import Reference
from oneop._hosts.torch.wiring import Wires, frozen


def _is_differentiated_again(upstream: Sequence[Any]) -> bool:
    """Under create_graph, or in forward mode through the backward pass."""
    return torch.is_grad_enabled() or (
        private.in_forward_mode() and any(map(routes.has_tangent, upstream))
    )


def _shape_placeholder(tensor: Tensor | None) -> Tensor | None:
    """Zeros of the same shape, in one element of memory."""
    return None if tensor is None else tensor.new_zeros(()).expand(tensor.shape)


def _differentiate(
    reference: Reference,
    inputs: Sequence[Any],
    upstream: Sequence[Tensor],
    attributes: Sequence[Any],
    needed: Sequence[bool],
) -> list[Tensor | None]:
    """With plain autograd, since torch.func refuses to run under saved-tensor hooks."""
    create_graph = torch.is_grad_enabled()
    recording = (
        torch.inference_mode(False) if torch.is_inference_mode_enabled() else torch.enable_grad()
    )
    with recording:
        # A view gets its own share alone, even if one tensor is two of the inputs.
        varied = {
            i: x.view_as(x) if x.requires_grad else x.detach().requires_grad_()
            for i, x in enumerate(inputs)
            if needed[i]
        }
        outputs = reference([varied.get(i, x) for i, x in enumerate(inputs)], attributes)
        flowing = [
            (y.to(gradient.dtype), gradient)
            for port, y, gradient in zip(reference.operator.outputs, outputs, upstream, strict=True)
            if y.requires_grad and Flag.AUXILIARY not in port.flags
        ]
    found: Sequence[Tensor | None] = [None] * len(varied)
    if flowing:
        ys, gradients = zip(*flowing, strict=True)
        found = torch.autograd.grad(
            ys, list(varied.values()), gradients, create_graph=create_graph, allow_unused=True
        )
    result: list[Tensor | None] = [None] * len(needed)
    for i, gradient in zip(varied, found, strict=True):
        result[i] = torch.zeros_like(inputs[i]) if gradient is None else gradient
    return result


def make_function(binding: Binding) -> Any:
    """A torch.autograd.Function whose arguments are whether it may go round the dispatcher, the
    tuple of attributes, and then the inputs. It returns every output, and changes no input."""
    operator = binding.operator
    wiring = None if binding.backward is None else Wires(binding, binding.backward)
    auxiliary = [i for i, port in enumerate(operator.outputs) if Flag.AUXILIARY in port.flags]
    several = len(operator.outputs) > 1
    has_second_order = second_order.applies(binding)

    def forward(ctx: Any, is_direct: bool, attributes: tuple[Any, ...], *inputs: Any) -> Any:
        found = NotImplemented
        if is_direct:
            found = binding.direct(*operator.arrange(inputs, attributes))
        if found is NotImplemented:
            with private.for_lower_levels():
                result = mutation.outputs_of(
                    operator, lambda own: proxies.call(binding, own, attributes), inputs
                )
        else:
            result = found if several else (found,)
        wired = (
            wiring is not None
            and wiring.backward.has_kernel(inputs[0])
            and not (wiring.unserved and any(ctx.needs_input_grad[2 + i] for i in wiring.unserved))
        )
        ctx.call = wired, frozen(attributes)
        if wiring and wired:
            kept = [*inputs, *result]
            for i in wiring.shape_only:
                kept[i] = _shape_placeholder(kept[i])
            unread = [_shape_placeholder(inputs[i]) for i in wiring.unread]
            ctx.save_for_backward(*[kept[i] for i in wiring.saved], *unread)
        elif binding.reference is not None or has_second_order:
            ctx.save_for_backward(*inputs)
        if len(result) > 1 and private.is_wrapper(result[0]):
            # For an unused output PyTorch would make plain zeros, which a DTensor refuses.
            ctx.set_materialize_grads(False)
            ctx.blanks = list(map(_shape_placeholder, result))
        if auxiliary:
            ctx.mark_non_differentiable(*[result[i] for i in auxiliary])
        return mutation.as_result(result)

    def gradients(
        wired: bool, saved: Sequence[Any], upstream: Sequence[Any], attributes: Any, needed: Any
    ) -> list[Tensor | None]:
        binding.file.refuse_if_retired(operator, "run the forward pass again")
        with private.no_autocast():  # the forward's policies have decided every dtype
            if wiring and wired:
                # The gradient may itself have to be differentiable. If the forward's
                # reference cannot stand in, the backward operator's own will be asked for.
                recoverable = binding.reference is not None and wiring.saves_enough
                if has_second_order or not (recoverable and _is_differentiated_again(upstream)):
                    return wiring.gradients(
                        saved[: len(wiring.saved)], upstream, attributes, needed
                    )
                known = dict(zip((*wiring.saved, *wiring.unread), saved, strict=True))
                saved = [known[i] for i in range(len(operator.inputs))]
            if has_second_order and binding.forward is not None:
                return second_order.gradients(
                    routes.call, binding, saved, upstream, attributes, needed
                )
            reference = binding.need_reference("a gradient without a backward kernel")
            return _differentiate(reference, saved, upstream, attributes, needed)

    def from_saved(ctx: Any, upstream: Any, saved: Any) -> tuple[Tensor | None, ...]:
        if several and any(gradient is None for gradient in upstream):
            pairs = zip(upstream, ctx.blanks, strict=True)
            upstream = tuple(blank if gradient is None else gradient for gradient, blank in pairs)
        wired, attributes = ctx.call
        found = gradients(wired, saved, upstream, attributes, ctx.needs_input_grad[2:])
        return None, None, *found

    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        return from_saved(ctx, upstream, ctx.saved_tensors)

    private.trace_as_one_step(gradients)  # compiled autograd traces backward()
    passes: dict[str, Any] = {"forward": forward, "backward": backward}
    if wiring and wiring.only_saves and not auxiliary:
        passes["forward"] = quick.forward(binding, wiring, forward)
    if wiring:
        passes["backward"] = quick.backward(binding, wiring, from_saved)
    members = {name: staticmethod(function) for name, function in passes.items()}
    return type(operator.onnx_type, (torch.autograd.Function,), members)
