"""One call on which to try an operator."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor

from oneop._check.values import ORDINARY, Values
from oneop._core.abi import Kind
from oneop._core.table import Operator
from oneop._errors import OneopError
from oneop._hosts.torch.fake import dtype_name


def _spell(tensor: Tensor | None) -> str:
    if tensor is None:
        return "None"
    strides = "" if tensor.is_contiguous() else f" strides {tensor.stride()}"
    offset = f" offset {tensor.storage_offset()}" if tensor.storage_offset() and not strides else ""
    return f"{dtype_name(tensor.dtype)}{list(tensor.shape)}{strides}{offset}"


@dataclasses.dataclass(frozen=True, eq=False)
class Case:
    operator: Operator
    inputs: tuple[Any, ...]
    attributes: tuple[Any, ...]
    values: Values = ORDINARY  # the kind that some of its inputs hold
    origin: str = ""  # in words, if its shapes and dtypes do not say all

    authored: bool = False  # an example as it was written, which nothing may refuse
    promised: bool = False  # the kernel may refuse it only if the reference does
    thorough: bool = False  # each way of asking for its gradients is worth trying

    # For a backward pass: the inputs that need a gradient, and each output's gradient, or None.
    wanted: tuple[int, ...] = ()
    upstream: tuple[Any, ...] = ()

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        """The inputs that are present."""
        return tuple(tensor for tensor in self.inputs if tensor is not None)

    @property
    def size(self) -> int:
        return sum(tensor.numel() for tensor in self.tensors)

    @property
    def is_dense(self) -> bool:
        return all(tensor.is_contiguous() for tensor in self.tensors)

    @property
    def arguments(self) -> dict[str, Any]:
        names = (argument.name for argument in self.operator.arguments)
        return dict(zip(names, self.operator.arrange(self.inputs, self.attributes), strict=True))

    def but(self, **changes: Any) -> "Case":
        return dataclasses.replace(self, **changes)

    def variant(self, changed: Mapping[int, Tensor], **changes: Any) -> "Case":
        """With other tensors at these positions. It is then no longer the author's own."""
        inputs = tuple(changed.get(i, tensor) for i, tensor in enumerate(self.inputs))
        return self.but(inputs=inputs, **{"authored": False, "thorough": False, **changes})

    def map(self, change: Callable[[Tensor], Tensor]) -> "Case":
        inputs, upstream = (
            tuple(None if tensor is None else change(tensor) for tensor in tensors)
            for tensors in (self.inputs, self.upstream)
        )
        return self.but(inputs=inputs, upstream=upstream)

    def __str__(self) -> str:
        operator = self.operator
        pairs = zip(operator.attributes, self.attributes, strict=True)
        words = [
            *map(_spell, self.inputs),
            *(f"{attribute.name}={v!r}" for attribute, v in pairs if v != attribute.default),
        ]
        parts = [f"{operator.name}({', '.join(words)})", self.origin]
        if self.wanted:
            names = " and ".join(operator.inputs[i].name for i in self.wanted)
            parts.append(f"for the gradient of {names}")
            parts += [
                f"with grad_{port.name} {_spell(gradient)}"
                for port, gradient in zip(operator.outputs, self.upstream, strict=True)
                if gradient is not None and not gradient.is_contiguous()
            ]
        return ", ".join(filter(None, parts))


def from_keywords(operator: Operator, given: Mapping[str, Any]) -> Case:
    names = [argument.name for argument in operator.arguments]
    if not isinstance(given, Mapping) or given.keys() - set(names):
        got = sorted(given) if isinstance(given, Mapping) else f"a {type(given).__name__}"
        raise OneopError(
            f"{operator.qualified_name}: an example is a dict whose keys are among {names}, "
            f"got {got}"
        )
    inputs = []
    for port in operator.inputs:
        tensor = given.get(port.name)
        if not isinstance(tensor, Tensor | None):
            raise OneopError(
                f"{operator.qualified_name}: {port.name}: an example must give a tensor, "
                f"got a {type(tensor).__name__}"
            )
        inputs.append(None if tensor is None else tensor.detach())
    attributes = []
    for attribute in operator.attributes:
        value = given.get(attribute.name, attribute.default)
        if attribute.kind in (Kind.INTS, Kind.FLOATS) and value is not None:
            value = list(value) if isinstance(value, list | tuple) else [value]
        attributes.append(value)
    return Case(operator, tuple(inputs), tuple(attributes))
