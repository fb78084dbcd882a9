"""An operator together with what PyTorch knows of it."""

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from oneop._errors import OneopError
from oneop._table import Operator
from oneop._torch import fake
from oneop._torch.reference import Reference


@dataclass(eq=False)
class Binding:
    operator: Operator
    version: int  # of its library
    overload: Any  # torch.ops.LIBRARY.NAME.default
    reference: Reference | None
    backward: "Binding | None" = None
    function: Any = None  # its torch.autograd.Function

    def has_kernel(self, tensor: Tensor) -> bool:
        devices = self.operator.devices
        if tensor.is_cpu:
            return "cpu" in devices
        return tensor.is_meta or (tensor.is_cuda and "cuda" in devices)

    def need_reference(self, purpose: str) -> Reference:
        if self.reference is None:
            raise NotImplementedError(
                f"{self.operator.qualified_name}: {purpose} needs a reference. Define "
                f"{self.operator.name}() in the library's reference.py"
            )
        return self.reference

    def by_reference(self, inputs: Sequence[Any], attributes: Sequence[Any], purpose: str) -> Any:
        """The operator's result from its reference, after the checks that the kernel would make."""
        fake.infer(self.operator, inputs, attributes)
        return self.result(self.need_reference(purpose)(inputs, attributes))

    def portable(self, *args: Any) -> Any:
        """The operator's result in operations that export to standard ONNX nodes."""
        if self.reference is None or not self.reference.exportable:
            raise OneopError(
                f"{self.operator.qualified_name}: portable=True needs an exportable reference"
            )
        return self.by_reference(*self.operator.complete(args), "portable export")

    def result(self, outputs: Sequence[Any]) -> Any:
        """Outputs as the operator returns them: one alone, or a tuple."""
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


def as_tuple(result: Any) -> tuple[Any, ...]:
    return tuple(result) if isinstance(result, tuple | list) else (result,)


# Every registered operator, by its overload.
BINDINGS: dict[Any, Binding] = {}
# Set while a model is exported with references in place of operators.
PORTABLE = ContextVar("portable", default=False)


def binding_of(library: str, name: str) -> Binding:
    return BINDINGS[getattr(getattr(torch.ops, library), name).default]
