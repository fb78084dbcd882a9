"""Gradients: from the backward operator where it applies, and otherwise from the reference."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from oneop._core.abi import Flag, Kind, Wiring
from oneop._core.source import execute
from oneop._hosts.torch import mutation, private, proxies, routes, second_order
from oneop._hosts.torch.binding import Binding
from oneop._hosts.torch.mutation import as_tuple
from oneop._hosts.torch.reference import Reference


class _Wiring:
    """Connects a backward operator to its forward, as the table describes.

    A "value" is a position among the forward's inputs followed by its outputs.
    """

    def __init__(self, forward: Binding, backward: Binding) -> None:
        self.backward = backward
        count, outputs = len(forward.operator.inputs), forward.operator.outputs
        ports = backward.operator.inputs
        reads = {
            port.wired_to + count * (port.wiring == Wiring.FORWARD_OUTPUT): port
            for port in ports
            if port.wiring != Wiring.OUTPUT_GRADIENT
        }
        self.saved = list(reads)
        self.shape_only = {value for value, port in reads.items() if Flag.SHAPE_ONLY in port.flags}
        # Each of its inputs, as a position among the saved values followed by the gradients.
        self.arguments = [
            len(reads) + port.wired_to
            if port.wiring == Wiring.OUTPUT_GRADIENT
            else list(reads.values()).index(port)
            for port in ports
        ]
        self.targets = [port.wired_to for port in backward.operator.outputs]
        self.unserved = [
            i
            for i, port in enumerate(forward.operator.inputs)
            if port.floating and i not in self.targets
        ]
        self.attributes = [attribute.wired_to for attribute in backward.operator.attributes[:-1]]
        self.unread = [i for i in range(count) if i not in reads]
        # If it reads no output, the gradient cannot depend on the inputs that it leaves unread.
        valued = set(reads) - self.shape_only
        self.saves_enough = valued >= set(range(count)) or all(i < count for i in valued)
        # Whether it serves every call on a device that has a kernel, from the values as they are.
        self.only_saves = backward.operator.devices == forward.operator.devices and not (
            self.unserved or self.shape_only or self.unread
        )
        self.reads_auxiliary = any(
            Flag.AUXILIARY in outputs[i - count].flags and outputs[i - count].floating
            for i in reads
            if i >= count
        )

    def gradients(
        self,
        saved: Sequence[Any],
        upstream: Sequence[Any],
        attributes: Sequence[Any],
        needed: Sequence[bool],
    ) -> list[Tensor | None]:
        if self.reads_auxiliary and torch.is_grad_enabled():
            # An auxiliary output has no gradient, so every term through it would be dropped.
            raise NotImplementedError(
                f"{self.backward.operator.qualified_name}: it reads an auxiliary output, so a "
                "second derivative needs a reference for the forward, and all of its inputs saved"
            )
        available = (*saved, *upstream)
        wanted = 0
        for bit, target in enumerate(self.targets):
            wanted |= needed[target] << bit
        tensors = [available[i] for i in self.arguments]
        own = [*[attributes[i] for i in self.attributes], wanted]
        found = routes.call(self.backward, tensors, own)
        result: list[Tensor | None] = [None] * len(needed)
        for target, gradient in zip(self.targets, as_tuple(found), strict=True):
            if needed[target]:
                result[target] = gradient
        return result


def _shape_placeholder(tensor: Tensor | None) -> Tensor | None:
    """Zeros of the same shape, in one element of memory."""
    return None if tensor is None else tensor.new_zeros(()).expand(tensor.shape)


def _frozen(value: Any) -> Any:
    """The caller may change a list or an array before the backward pass."""
    if isinstance(value, list | tuple):
        return [_frozen(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _quick_forward(binding: Binding, saved: Sequence[int], general: Any) -> Any:
    """A forward() for the ordinary call that has only to save these values. Its lists are spelled
    out, since building them would take as long as a small kernel."""
    operator = binding.operator
    inputs = [f"x{i}" for i in range(len(operator.inputs))]
    attributes = [f"attributes[{i}]" for i in range(len(operator.attributes))]
    outputs = [f"found[{i}]" for i in range(len(operator.outputs))]
    values = inputs + (outputs if len(outputs) > 1 else ["found"])
    has_lists = any(each.kind in (Kind.INTS, Kind.FLOATS) for each in operator.attributes)
    source = f"""
def forward(ctx, is_direct, attributes, {", ".join(inputs)}):
    found = direct({", ".join(operator.arrange(inputs, attributes))}) if is_direct else declined
    if found is declined:
        return general(ctx, False, attributes, {", ".join(inputs)})
    ctx.call = True, {"frozen(attributes)" if has_lists else "attributes"}
    ctx.save_for_backward({", ".join(values[i] for i in saved)})
    return found
"""
    scope = {"direct": binding.direct, "general": general}
    scope |= {"declined": NotImplemented, "frozen": _frozen}
    return execute(source, f"oneop_forward_{operator.library}_{operator.name}", scope)["forward"]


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
    wiring = None if binding.backward is None else _Wiring(binding, binding.backward)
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
        ctx.call = wired, _frozen(attributes)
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
                # Under create_graph the gradient must itself be differentiable. If the forward's
                # reference cannot stand in, the backward operator's own will be asked for.
                recoverable = binding.reference is not None and wiring.saves_enough
                if has_second_order or not (torch.is_grad_enabled() and recoverable):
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

    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        if several and any(gradient is None for gradient in upstream):
            pairs = zip(upstream, ctx.blanks, strict=True)
            upstream = tuple(blank if gradient is None else gradient for gradient, blank in pairs)
        wired, attributes = ctx.call
        found = gradients(wired, ctx.saved_tensors, upstream, attributes, ctx.needs_input_grad[2:])
        return None, None, *found

    private.trace_as_one_step(gradients)  # compiled autograd traces backward()
    first = forward
    if wiring and wiring.only_saves and not auxiliary:
        first = _quick_forward(binding, wiring.saved, forward)
    members = {"forward": staticmethod(first), "backward": staticmethod(backward)}
    return type(operator.onnx_type, (torch.autograd.Function,), members)
