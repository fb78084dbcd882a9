"""What a forward pass keeps for its backward operator, and how that is then called."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from oneop._core.abi import Flag, Wiring
from oneop._hosts.torch import routes
from oneop._hosts.torch.binding import Binding
from oneop._hosts.torch.mutation import as_tuple


def frozen(value: Any) -> Any:
    """The caller may change a list or an array before the backward pass."""
    if isinstance(value, list | tuple):
        return [frozen(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


class Wires:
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
