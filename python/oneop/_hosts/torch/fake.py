"""The shape rule on PyTorch's terms: SymInt extents, and outputs with the real kernel's strides."""

import operator as arithmetic
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from oneop._core.abi import Flag, Operation
from oneop._core.table import Described, Operator
from oneop._errors import ArgumentError
from oneop._hosts.torch import mutation, private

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


def is_narrow(dtype: torch.dtype) -> bool:
    """Whether it is a float of 16 or 8 bits, with which kernels compute in float32."""
    return dtype.is_floating_point and dtype.itemsize <= 2


def as_bits(tensor: Tensor) -> Tensor:
    """A narrow float as unsigned integers, since NumPy lacks most of those dtypes."""
    return tensor.view(torch.uint8 if tensor.itemsize == 1 else torch.uint16)


def describe(tensor: Tensor | None) -> Described | None:
    if tensor is None:
        return None
    # While torch.jit traces, an extent is a tensor.
    shape = [extent if isinstance(extent, torch.SymInt) else int(extent) for extent in tensor.shape]
    return Described(dtype_name(tensor.dtype), shape)


def infer_described(
    operator: Operator, inputs: Sequence[Described | None], attributes: Sequence[Any]
) -> list[Described]:
    def algebra(operation: Operation, a: Any, b: Any, violation: str) -> Any:
        if operation in _ARITHMETIC:
            return _ARITHMETIC[operation](a, b)
        if operation == Operation.BROADCAST and (_holds(a == 1) or _holds(b == 1)):
            return b if _holds(a == 1) else a
        condition = a <= b if operation == Operation.AT_MOST else a == b
        private.check_with(
            ArgumentError, condition, lambda: f"{operator.qualified_name}: {violation}"
        )
        return a

    return operator.infer(inputs, attributes, algebra)


def infer(operator: Operator, inputs: Sequence[Any], attributes: Sequence[Any]) -> list[Described]:
    """Makes the checks that the real kernel makes, and describes the outputs."""
    for port, tensor in zip(operator.inputs, inputs, strict=True):
        if tensor is not None and tensor.device != inputs[0].device:
            raise ArgumentError(
                f"{operator.qualified_name}: {port.name}: expected a tensor on {inputs[0].device} "
                f"like {operator.inputs[0].name}, got {tensor.device}"
            )
    return infer_described(operator, [describe(tensor) for tensor in inputs], attributes)


def _is_innermost(tensor: Tensor, axis: int) -> bool:
    """is_innermost in src/hosts/common/call.cc, for extents that may be symbolic."""
    shape, strides = tensor.shape, tensor.stride()
    telling = [
        i for i in range(axis, tensor.dim()) if _holds(shape[i] > 1) and _holds(strides[i] != 0)
    ]
    if len(telling) < 2 or telling[0] != axis:
        return False
    return all(_holds(strides[later] > strides[axis]) for later in telling[1:])


def _depends_on_data(tensor: Tensor, axis: int) -> bool:
    """Whether that rule has no answer yet. A row-major tensor fails it whatever its extents."""
    numbers = (*tensor.shape[axis:], *tensor.stride()[axis:])
    if not any(isinstance(number, torch.SymInt) for number in numbers):
        return False
    from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols

    return has_free_unbacked_symbols(numbers) and not private.surely_contiguous(tensor)


def _empty(operator: Operator, inputs: Sequence[Any], output: Described) -> Tensor:
    options = {"dtype": getattr(torch, output.dtype), "device": inputs[0].device}
    order = list(range(len(output.shape)))
    if output.follows >= 0 and Flag.CONTIGUOUS not in operator.inputs[output.follows].flags:
        leader, axis = inputs[output.follows], output.channel_axis
        if _depends_on_data(leader, axis):  # then the compiled code reads them off the real output
            strides = [torch.library.get_ctx().new_dynamic_size(min=1) for _ in order]
            return torch.empty_strided(output.shape, strides, **options)
        if _is_innermost(leader, axis):
            order.append(order.pop(axis))
    return torch.empty_permuted(output.shape, order, **options)


def allocate(operator: Operator, inputs: Sequence[Any], attributes: Sequence[Any]) -> list[Tensor]:
    """Uninitialised outputs, laid out as the real kernel's are."""
    return [_empty(operator, inputs, output) for output in infer(operator, inputs, attributes)]


def result(operator: Operator, inputs: Sequence[Any], attributes: Sequence[Any]) -> Any:
    """Those that the operator's schema returns."""
    described = infer(operator, inputs, attributes)[: operator.result_count]
    return mutation.as_result([_empty(operator, inputs, output) for output in described])
