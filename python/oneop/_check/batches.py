"""Checks that an operator's batch axes are what it says: halves of a call make up the whole."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from oneop._check.cases import Case
from oneop._core import batch_axes
from oneop._hosts.torch.compare import MismatchError, compare


def check_independence(case: Case, run: Callable[[Case], Sequence[Tensor]]) -> None:
    operator, count = case.operator, len(case.inputs)
    if not batch_axes.has_any(operator):
        return
    whole = run(case)
    shapes = [None if tensor is None else tensor.shape for tensor in (*case.inputs, *whole)]
    for name, axes in batch_axes.splits(operator, shapes, 2).items():
        halves = []
        try:
            for half in range(2):
                inputs = tuple(
                    tensor if axis is None else tensor.tensor_split(2, axis)[half]
                    for tensor, axis in zip(case.inputs, axes[:count], strict=True)
                )
                halves.append(run(case.but(inputs=inputs)))
            for i, (port, axis) in enumerate(zip(operator.outputs, axes[count:], strict=True)):
                if axis is None:
                    raise MismatchError(f"{port.name} does not have it")
                compare(port.name, torch.cat([half[i] for half in halves], axis), whole[i])
        except (MismatchError, ValueError) as problem:
            what = f"'{name}'" if name.isalpha() else f"leading axis {name}"
            raise MismatchError(
                f"batch_axes(): the work does not split on {what}: {problem}"
            ) from None
