"""Finds the refusal of an argument in the exception that PyTorch has made of it."""

import ctypes
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from oneop._core import values
from oneop._core.abi import Flag
from oneop._errors import ArgumentError
from oneop._hosts.torch import fake
from oneop._hosts.torch.binding import Binding
from oneop._hosts.torch.routes import Route


def _refusal(
    binding: Binding, problem: Exception, inputs: Sequence[Any], attributes: Sequence[Any]
) -> ArgumentError | None:
    """The refusal of an argument, if that is what PyTorch has turned into `problem`."""
    operator = binding.operator
    if isinstance(problem, ArgumentError):
        return problem
    binding.file.handle.oneop_torch_last_refusal.restype = ctypes.c_char_p
    refusal = binding.file.handle.oneop_torch_last_refusal().decode(errors="replace")
    if refusal and str(problem).startswith(refusal):
        return ArgumentError(str(problem))
    # PyTorch may have refused a type before the library saw it. So ask again.
    for port, tensor in zip(operator.inputs, inputs, strict=True):
        if not isinstance(tensor, Tensor) and (
            tensor is not None or Flag.OPTIONAL not in port.flags
        ):
            return values.not_a_tensor(operator, port, tensor)
    try:
        fake.infer(operator, inputs, list(map(values.plain, operator.attributes, attributes)))
    except ArgumentError as again:
        return again
    except Exception:  # an exotic tensor, of which `problem` says more
        return None
    return None


def run(route: Route, binding: Binding, inputs: Sequence[Any], attributes: Sequence[Any]) -> Any:
    """Takes the route, and raises a refusal as an ArgumentError."""
    try:
        return route(binding, inputs, attributes)
    except (RuntimeError, ValueError, TypeError) as problem:
        if (refusal := _refusal(binding, problem, inputs, attributes)) is not None:
            raise refusal from None
        raise
