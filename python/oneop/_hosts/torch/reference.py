"""The references embedded in a library."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from oneop._core.abi import Kind
from oneop._core.files import LibraryFile
from oneop._core.source import execute
from oneop._core.table import Attribute, Operator
from oneop._errors import LibraryError
from oneop._hosts.torch import fake, private, varying
from oneop._hosts.torch.mutation import as_tuple, with_copies
from oneop._hosts.torch.varying import Varying


def _rounded(attribute: Attribute, value: Any) -> Any:
    """Floats as the kernel gets them. A number that a tracer follows stays as it is."""
    if isinstance(value, Varying):
        return value.value
    if value is None or attribute.kind not in (Kind.FLOAT, Kind.FLOATS):
        return value
    if isinstance(value, list | tuple):
        return [_rounded(attribute, item) for item in value]
    is_traced = isinstance(value, Tensor) and private.tracing()
    return value.float() if is_traced else ctypes.c_float(value).value


def _is_narrow(tensor: Tensor | None) -> bool:
    return tensor is not None and fake.is_narrow(tensor.dtype)


@dataclass(frozen=True)
class Reference:
    """An operator in ordinary PyTorch."""

    operator: Operator
    function: Callable[..., Any]
    exportable: bool
    takes_halves: bool

    def arguments(
        self, inputs: Sequence[Any], attributes: Sequence[Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """Attributes go by keyword, and so do the inputs that were appended after them."""
        pairs = zip(self.operator.attributes, attributes, strict=True)
        keywords = {attribute.name: _rounded(attribute, value) for attribute, value in pairs}
        positional = []
        for i, (port, tensor) in enumerate(zip(self.operator.inputs, inputs, strict=True)):
            if port.position == i:
                positional.append(tensor)
            else:
                keywords[port.name] = tensor
        return positional, keywords

    def __call__(self, inputs: Sequence[Any], attributes: Sequence[Any]) -> tuple[Tensor, ...]:
        """Every output, with the inputs left as they are. Narrow floats are computed in float32, as
        a kernel computes them."""
        if self.takes_halves or not any(map(_is_narrow, inputs)):
            return self._run(inputs, attributes)
        outputs = self._run([x.float() if _is_narrow(x) else x for x in inputs], attributes)
        described = fake.infer(self.operator, inputs, varying.placeholders(attributes))
        return tuple(
            y.to(getattr(torch, known.dtype)) if y.dtype == torch.float32 else y
            for y, known in zip(outputs, described, strict=True)
        )

    def _run(self, inputs: Sequence[Any], attributes: Sequence[Any]) -> tuple[Tensor, ...]:
        positional, keywords = self.arguments(with_copies(self.operator, inputs), attributes)
        with private.no_autocast():  # it stands for a kernel, inside which nothing is cast
            result = self.function(*positional, **keywords)
        outputs = as_tuple(result)
        if len(outputs) != len(self.operator.outputs):
            names = ", ".join(port.name for port in self.operator.outputs)
            raise LibraryError(
                f"{self.operator.qualified_name}: the reference must return every output "
                f"({names}), but returned {len(outputs)}"
            )
        return outputs


@functools.cache
def scopes(file: LibraryFile) -> list[dict[str, Any]]:
    """What each of the library's reference.py files defines."""
    try:
        return [
            execute(source, f"oneop_reference_{file.name}_{number}")
            for number, source in enumerate(file.references)
        ]
    except Exception as problem:
        raise LibraryError(f"{file.name}: reference.py raised {problem!r}") from problem


def read(file: LibraryFile) -> dict[str, Reference]:
    return {
        name: Reference(
            operator,
            scope[name],
            name not in scope.get("NOT_EXPORTABLE", ()),
            name in scope.get("TAKES_HALVES", ()),
        )
        for scope in scopes(file)
        for name, operator in file.operators.items()
        if callable(scope.get(name))
    }
