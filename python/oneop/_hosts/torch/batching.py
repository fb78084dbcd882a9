"""vmap: one call of the kernel where the operator has batch axes, and otherwise the reference."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from oneop._core import batch_axes, mapping
from oneop._core.table import Operator
from oneop._errors import ArgumentError
from oneop._hosts.torch import fake
from oneop._hosts.torch.binding import Binding
from oneop._hosts.torch.mutation import as_result


def _accepts(operator: Operator, inputs: Sequence[Any], attributes: Sequence[Any]) -> bool:
    """It may not, where the merged call has too many axes or an extent of 1 was broadcast."""
    try:
        fake.infer(operator, inputs, attributes)
    except ArgumentError:
        return False
    return True


def _merges(operator: Operator) -> bool:
    return batch_axes.has_any(operator) and operator.backward_of is None and not operator.mutated


def _by_reference(binding: Binding, *args: Any) -> Any:
    return binding.by_reference(*binding.operator.complete(args), "vmap")


def _rule(binding: Binding, info: Any, dims: Sequence[Any], *args: Any) -> tuple[Any, Any]:
    operator, count = binding.operator, info.batch_size
    given, attributes = operator.complete(args)
    given = binding.autocast(given)  # this rule runs before the dispatcher reaches autocast
    places = operator.complete(dims)[0]
    mapped = [place is not None for place in places]
    inputs = [
        x if place is None else x.movedim(place, 0) for x, place in zip(given, places, strict=True)
    ]

    def sample(pick: Callable[[Tensor], Tensor]) -> list[Any]:
        return [pick(x) if is_mapped else x for x, is_mapped in zip(inputs, mapped, strict=True)]

    # A merged call can be valid where a sample is not.
    example = sample(lambda x: x.new_empty(()).expand(x.shape[1:]))
    shapes = [output.shape for output in fake.infer(operator, example, attributes)]
    merged = None
    if _merges(operator):
        merged = mapping.merge(torch, operator, inputs, mapped, count, operator.outputs)
    if merged is not None and _accepts(operator, merged[0], attributes):
        whole = binding.outputs(merged[0], attributes)
        outputs = list(map(merged[1], whole, operator.outputs, shapes))
    elif count == 0:
        outputs = [y.new_empty((0, *y.shape)) for y in fake.allocate(operator, example, attributes)]
    else:
        samples = (sample(partial(torch.select, dim=0, index=i)) for i in range(count))
        found = [binding.outputs(own, attributes) for own in samples]
        outputs = [torch.stack(column) for column in zip(*found, strict=True)]
    return as_result(outputs), as_result([0] * len(outputs))


def register(handle: torch.library.Library, binding: Binding) -> None:
    """A reference that cannot be exported branches on data, which vmap cannot do either. PyTorch
    then loops over the kernel."""
    operator = binding.operator
    if _merges(operator) or (operator.is_derivative and binding.reference is None):
        torch.library.register_vmap(binding.overload, partial(_rule, binding), lib=handle)
    elif binding.reference is not None and binding.reference.exportable:
        handle.impl(operator.name, partial(_by_reference, binding), "FuncTorchBatchedDecomposition")
