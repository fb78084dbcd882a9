"""The two forms of a call, and the ways between them.

An operator's *outputs* are a tuple, which ends with the new values of its mutated inputs. Its
*result* is what its schema returns after changing those in place: nothing, a tensor or a tuple.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from oneop._core.table import Operator


def as_tuple(result: Any) -> tuple[Any, ...]:
    if isinstance(result, tuple | list):
        return tuple(result)
    return () if result is None else (result,)


def as_result(tensors: Sequence[Any]) -> Any:
    return tuple(tensors) if len(tensors) > 1 else next(iter(tensors), None)


def with_copies(operator: Operator, inputs: Sequence[Any]) -> Sequence[Any]:
    """The inputs, with a copy in place of each that is mutated."""
    if not operator.mutated:
        return inputs
    return [
        tensor.clone(memory_format=torch.contiguous_format) if i in operator.mutated else tensor
        for i, tensor in enumerate(inputs)
    ]


def outputs_of(
    operator: Operator, function: Callable[[Sequence[Any]], Any], inputs: Sequence[Any]
) -> tuple[Any, ...]:
    """Calls a function from inputs to a result, and leaves the inputs as they are."""
    inputs = with_copies(operator, inputs)
    return *as_tuple(function(inputs)), *[inputs[i] for i in operator.mutated]
