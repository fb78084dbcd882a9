"""An operator together with what PyTorch knows of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from oneop._core.files import LibraryFile
from oneop._core.table import Operator
from oneop._errors import BEYOND_SECOND_ORDER, OneopError
from oneop._hosts.torch import fake, mutation, overlap, varying
from oneop._hosts.torch.reference import Reference


def decline(*args: Any) -> Any:
    return NotImplemented


@dataclass(eq=False)
class Binding:
    operator: Operator
    file: LibraryFile
    overload: Any  # torch.ops.LIBRARY.NAME.default
    reference: Reference | None
    backward: "Binding | None" = None
    forward: "Binding | None" = None  # of a backward operator
    tangent: "Binding | None" = None
    function: Any = None  # its torch.autograd.Function
    # These two take a function's arguments, and give NotImplemented for a call that they leave to
    # the dispatcher. See shortcut.py.
    direct: Callable[..., Any] = decline
    shortcut: Callable[..., Any] = decline

    @property
    def version(self) -> int:
        return self.file.version

    def call(self, inputs: Sequence[Any], attributes: Sequence[Any]) -> Any:
        return self.overload(*self.operator.arrange(inputs, attributes))

    def outputs(self, inputs: Sequence[Any], attributes: Sequence[Any]) -> tuple[Any, ...]:
        """Every output, with the inputs left as they are."""
        return mutation.outputs_of(self.operator, lambda own: self.call(own, attributes), inputs)

    def write_back(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
        """Gives the mutated inputs their new values, and returns the result."""
        operator = self.operator
        if operator.mutated:
            overlap.check(self.file, operator, inputs)
        for i, new in zip(operator.mutated, outputs[operator.result_count :], strict=True):
            inputs[i].copy_(new)
        return mutation.as_result(outputs[: operator.result_count])

    def autocast(self, inputs: Sequence[Any]) -> tuple[Any, ...]:
        """The inputs after their policies, if autocast is on for their device."""
        device = inputs[0].device.type
        if not (torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)):
            return tuple(inputs)
        dtypes = {"lower": torch.get_autocast_dtype(device), "float32": torch.float32}

        def cast(policy: str, tensor: Tensor | None) -> Tensor | None:
            if tensor is None or not tensor.is_floating_point() or tensor.dtype == torch.float64:
                return tensor
            return tensor.to(dtypes[policy]) if policy in dtypes else tensor

        return tuple(map(cast, (port.autocast for port in self.operator.inputs), inputs))

    def has_kernel(self, tensor: Tensor) -> bool:
        devices = self.operator.devices
        if tensor.is_cpu:
            return "cpu" in devices
        return tensor.is_meta or (tensor.is_cuda and "cuda" in devices)

    def need_reference(self, purpose: str) -> Reference:
        if self.reference is None and (origin := (self.forward or self).operator.tangent_of):
            raise NotImplementedError(f"{self.operator.library}::{origin}: {BEYOND_SECOND_ORDER}")
        if self.reference is None:
            raise NotImplementedError(
                f"{self.operator.qualified_name}: {purpose} needs a reference. Define "
                f"{self.operator.name}() in the library's reference.py. For forward mode or a "
                "second derivative, op.twice_differentiable() serves too, if the kernel has no "
                "MaxOut or MinOut"
            )
        return self.reference

    def by_reference(self, inputs: Sequence[Any], attributes: Sequence[Any], purpose: str) -> Any:
        """The operator's result from its reference, cast and checked as the kernel's would be."""
        inputs = self.autocast(inputs)
        described = fake.infer(self.operator, inputs, varying.placeholders(attributes))
        outputs = self.need_reference(purpose)(inputs, attributes)
        dtypes = (getattr(torch, output.dtype) for output in described)
        pairs = zip(outputs, dtypes, strict=True)
        cast = [y if y.dtype == dtype else y.to(dtype) for y, dtype in pairs]
        return self.write_back(inputs, cast)

    def portable(self, *args: Any) -> Any:
        """The operator's result in operations that export to standard ONNX nodes."""
        if self.reference is None or not self.reference.exportable:
            raise OneopError(
                f"{self.operator.qualified_name}: portable=True needs an exportable reference"
            )
        return self.by_reference(*self.operator.complete(args), "portable export")


# Every registered operator, by its overload.
BINDINGS: dict[Any, Binding] = {}


def binding_of(library: str, name: str) -> Binding:
    return BINDINGS[getattr(getattr(torch.ops, library), name).default]
