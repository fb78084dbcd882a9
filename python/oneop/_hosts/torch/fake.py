"""The shape rule on PyTorch's terms: SymInt extents, and outputs with the real kernel's strides."""

import operator as arithmetic
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from oneop._abi import Flag, Operation
from oneop._errors import ArgumentError
from oneop._table import Described, Operator
from oneop._torch import private

_ARITHMETIC: dict[Operation, Callable[[Any, Any], Any]] = {
    Operation.ADD: arithmetic.add,
    Operation.SUBTRACT: arithmetic.sub,
    Operation.MULTIPLY: arithmetic.mul,
    Operation.FLOOR_DIVIDE: arithmetic.floordiv,
    Operation.CEIL_DIVIDE: lambda a, b: (a + b - 1) // b,
    Operation.MIN: torch.sym_min,
    Operation.MAX: torch.sym_max,
}


def _holds(condition: Any) -> bool:
    """False too when the answer depends on data."""
    if isinstance(condition, bool):
        return condition
    from torch.fx.experimental.symbolic_shapes import guard_or_false  # slow to import

    return guard_or_false(condition)


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def describe(tensor: Tensor | None) -> Described | None:
    if tensor is None:
        return None
    # While torch.jit traces, an extent is a tensor.
    shape = [it if isinstance(it, torch.SymInt) else int(it) for it in tensor.shape]
    return Described(dtype_name(tensor.dtype), shape)


def infer(operator: Operator, inputs: Sequence[Any], attributes: Sequence[Any]) -> list[Described]:
    """Makes the checks that the real kernel makes, and describes the outputs."""

    def algebra(operation: Operation, a: Any, b: Any, violation: str) -> Any:
        if operation in _ARITHMETIC:
            return _ARITHMETIC[operation](a, b)
        if operation == Operation.BROADCAST and (_holds(a == 1) or _holds(b == 1)):
            return b if _holds(a == 1) else a
        condition = a <= b if operation == Operation.AT_MOST else a == b
        private.check_value(condition, lambda: f"{operator.qualified_name}: {violation}")
        return a

    for port, tensor in zip(operator.inputs, inputs, strict=True):
        if tensor is not None and tensor.device != inputs[0].device:
            raise ArgumentError(
                f"{operator.qualified_name}: {port.name}: expected a tensor on {inputs[0].device} "
                f"like {operator.inputs[0].name}, got {tensor.device}"
            )
    return operator.infer([describe(tensor) for tensor in inputs], attributes, algebra)


def _is_innermost(tensor: Tensor, axis: int) -> bool:
    """The twin of is_innermost in src/hosts/common/call.cc."""
    shape, strides = tensor.shape, tensor.stride()
    telling = [
        i for i in range(axis, tensor.dim()) if _holds(shape[i] > 1) and _holds(strides[i] != 0)
    ]
    if len(telling) < 2 or telling[0] != axis:
        return False
    return all(_holds(strides[later] > strides[axis]) for later in telling[1:])


def memory_order(operator: Operator, inputs: Sequence[Any], output: Described) -> list[int]:
    """An output's axes, from outermost to innermost."""
    order = list(range(len(output.shape)))
    follows = output.follows >= 0 and Flag.CONTIGUOUS not in operator.inputs[output.follows].flags
    if follows and _is_innermost(inputs[output.follows], output.channel_axis):
        order.append(order.pop(output.channel_axis))
    return order


def allocate(operator: Operator, inputs: Sequence[Any], attributes: Sequence[Any]) -> list[Tensor]:
    """Uninitialised outputs, laid out as the real kernel's are."""
    return [
        torch.empty_permuted(
            output.shape,
            memory_order(operator, inputs, output),
            dtype=getattr(torch, output.dtype),
            device=inputs[0].device,
        )
        for output in infer(operator, inputs, attributes)
    ]
