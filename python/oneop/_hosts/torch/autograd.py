"""Gradients: from the backward operator where it applies, and otherwise from the reference."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from oneop._abi import Flag
from oneop._torch import private
from oneop._torch.binding import Binding, as_tuple
from oneop._torch.reference import Reference


class _Wiring:
    """Connects a backward operator to its forward, by the names in their signatures.

    A "value" is a position among the forward's inputs followed by its outputs.
    """

    def __init__(self, forward: Binding, backward: Binding) -> None:
        self.backward = backward
        inputs, outputs = forward.operator.inputs, forward.operator.outputs
        values = [port.name for port in (*inputs, *outputs)]
        gradients = [f"grad_{port.name}" for port in outputs]
        reads = [port for port in backward.operator.inputs if port.name in values]
        self.saved = [values.index(port.name) for port in reads]
        self.shape_only = {values.index(it.name) for it in reads if Flag.SHAPE_ONLY in it.flags}
        # Each of its inputs, as a position among the saved values followed by the gradients.
        available = [port.name for port in reads] + gradients
        self.arguments = [available.index(port.name) for port in backward.operator.inputs]
        self.targets = [
            values.index(it.name.removeprefix("grad_")) for it in backward.operator.outputs
        ]
        self.unserved = [i for i in range(len(inputs)) if i not in self.targets]
        names = [attribute.name for attribute in forward.operator.attributes]
        self.attributes = [names.index(it.name) for it in backward.operator.attributes[:-1]]
        # If it reads no output, the gradient cannot depend on the inputs that it leaves unread.
        self.unread = [i for i in range(len(inputs)) if i not in self.saved or i in self.shape_only]
        self.reads_outputs = any(i >= len(inputs) and i not in self.shape_only for i in self.saved)
        auxiliary = {it.name for it in outputs if Flag.AUXILIARY in it.flags and it.floating}
        self.reads_auxiliary = any(port.name in auxiliary for port in reads)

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
        arguments = [available[i] for i in self.arguments]
        arguments += [attributes[i] for i in self.attributes]
        if torch.is_grad_enabled() or private.in_forward_mode() or private.in_torch_func():
            found = self.backward.overload(*arguments, wanted)
        else:
            with private.below_autograd():
                found = self.backward.overload(*arguments, wanted)
        result: list[Tensor | None] = [None] * len(needed)
        for target, gradient in zip(self.targets, as_tuple(found), strict=True):
            if needed[target]:
                result[target] = gradient
        return result


def _stand_in(tensor: Tensor | None) -> Tensor | None:
    """Zeros of the same shape, in one element of memory."""
    return None if tensor is None else tensor.new_zeros(()).expand(tensor.shape)


def _differentiate(
    reference: Reference,
    inputs: Sequence[Any],
    upstream: Sequence[Tensor],
    attributes: Sequence[Any],
    needed: Sequence[bool],
) -> list[Tensor | None]:
    positions = [i for i, wanted in enumerate(needed) if wanted]
    ports = reference.operator.outputs
    flowing = [
        i
        for i, it in enumerate(upstream)
        if it.is_floating_point() and Flag.AUXILIARY not in ports[i].flags
    ]

    def function(*varied: Tensor) -> list[Tensor]:
        replaced = dict(zip(positions, varied, strict=True))
        outputs = reference([replaced.get(i, it) for i, it in enumerate(inputs)], attributes)
        return [outputs[i].to(upstream[i].dtype) for i in flowing]

    pull_back = torch.func.vjp(function, *(inputs[i] for i in positions))[1]
    found = dict(zip(positions, pull_back([upstream[i] for i in flowing]), strict=True))
    return [found.get(i) for i in range(len(needed))]


def make_function(binding: Binding) -> Any:
    """A torch.autograd.Function whose arguments are the tuple of attributes, then the inputs."""
    operator, overload = binding.operator, binding.overload
    wiring = None if binding.backward is None else _Wiring(binding, binding.backward)
    auxiliary = [i for i, port in enumerate(operator.outputs) if Flag.AUXILIARY in port.flags]
    count = len(operator.inputs)

    def forward(ctx: Any, attributes: tuple[Any, ...], *inputs: Any) -> Any:
        with private.below_autograd():
            result = overload(*inputs, *attributes)
        # The caller may reuse a list before the backward pass.
        ctx.attributes = [it.copy() if isinstance(it, list) else it for it in attributes]
        ctx.wired = (
            wiring is not None
            and wiring.backward.has_kernel(inputs[0])
            and not (wiring.unserved and any(ctx.needs_input_grad[1 + i] for i in wiring.unserved))
        )
        if wiring and ctx.wired:
            values = [*inputs, *as_tuple(result)]
            for i in wiring.shape_only:
                values[i] = _stand_in(values[i])
            ctx.save_for_backward(*[values[i] for i in wiring.saved])
            if wiring.unread:
                ctx.unread = {i: _stand_in(inputs[i]) for i in wiring.unread}
        elif binding.reference is not None:
            ctx.save_for_backward(*inputs)
        if auxiliary:
            ctx.mark_non_differentiable(*[result[i] for i in auxiliary])
        return result

    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        needed = ctx.needs_input_grad[1:]
        inputs = ctx.saved_tensors
        if wiring and ctx.wired:
            # Under create_graph the gradient must itself be differentiable. If the forward's
            # reference cannot stand in, the backward operator's own will be asked for.
            recoverable = binding.reference is not None and not (
                wiring.unread and wiring.reads_outputs
            )
            if not (torch.is_grad_enabled() and recoverable):
                return None, *wiring.gradients(inputs, upstream, ctx.attributes, needed)
            known = dict(zip(wiring.saved, inputs, strict=True)) | getattr(ctx, "unread", {})
            inputs = [known[i] for i in range(count)]
        reference = binding.need_reference("a gradient without a backward kernel")
        return None, *_differentiate(reference, inputs, upstream, ctx.attributes, needed)

    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type(operator.onnx_type, (torch.autograd.Function,), members)
