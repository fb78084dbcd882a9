"""vmap: one call of the kernel where the operator has batch axes, and otherwise the reference."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from oneop._core import batch_axes
from oneop._core.table import Operator
from oneop._errors import ArgumentError
from oneop._hosts.torch import fake
from oneop._hosts.torch.binding import Binding
from oneop._hosts.torch.mutation import as_result

# The inputs of one call that does every sample's work, and what gives each of its outputs a first
# axis for the samples. Below, a mapped input has its samples on its first axis too.
Merged = tuple[list[Tensor | None], Callable[[int, Tensor], Tensor]]


def _on_a_new_axis(
    operator: Operator, inputs: Sequence[Any], mapped: Sequence[bool], count: int
) -> Merged | None:
    leading = {}
    for i, (port, tensor) in enumerate(zip(operator.inputs, inputs, strict=True)):
        if tensor is not None and batch_axes.takes_leading(port):
            leading[i] = batch_axes.leading_rank(port, tensor.dim() - mapped[i])
        elif mapped[i]:
            return None
    merged = list(inputs)
    for i, rank in leading.items():
        tensor = inputs[i] if mapped[i] else inputs[i].expand(count, *inputs[i].shape)
        merged[i] = tensor[(slice(None), *[None] * (max(leading.values()) - rank))]
    return merged, lambda _, output: output


def _on_a_named_axis(
    operator: Operator, inputs: Sequence[Any], mapped: Sequence[bool], count: int
) -> Merged | None:
    axes = [
        batch_axes.of_port(port, None if tensor is None else tensor.dim() - is_mapped)
        for port, tensor, is_mapped in zip(operator.inputs, inputs, mapped, strict=True)
    ]
    shared = set.intersection(*(set(own) for i, own in enumerate(axes) if mapped[i]))
    if not shared or count == 0:
        return None
    # An input that has the axis and is not mapped must be repeated, so the fewer the better.
    letter = min(sorted(shared), key=lambda letter: sum(letter in own for own in axes))
    merged = list(inputs)
    for i, own in enumerate(axes):
        if letter in own:
            tensor = inputs[i] if mapped[i] else inputs[i].expand(count, *inputs[i].shape)
            merged[i] = tensor.movedim(0, own[letter]).flatten(own[letter], own[letter] + 1)

    def separate(number: int, output: Tensor) -> Tensor:
        axis = operator.outputs[number].batch_axes.index(letter)
        return output.unflatten(axis, (count, output.shape[axis] // count)).movedim(axis, 0)

    return merged, separate


def _accepts(operator: Operator, inputs: Sequence[Any], attributes: Sequence[Any]) -> bool:
    """It may not, where the merged call has too many axes or an extent of 1 was broadcast."""
    try:
        fake.infer(operator, inputs, attributes)
    except ArgumentError:
        return False
    return True


def _by_reference(binding: Binding, *args: Any) -> Any:
    return binding.by_reference(*binding.operator.complete(args), "vmap")


def _rule(binding: Binding, info: Any, dims: Sequence[Any], *args: Any) -> tuple[Any, Any]:
    operator, count = binding.operator, info.batch_size
    given, attributes = operator.complete(args)
    places = operator.complete(dims)[0]
    mapped = [place is not None for place in places]
    inputs = [
        x if place is None else x.movedim(place, 0) for x, place in zip(given, places, strict=True)
    ]

    def sample(pick: Callable[[Tensor], Tensor]) -> list[Any]:
        return [pick(x) if is_mapped else x for x, is_mapped in zip(inputs, mapped, strict=True)]

    # A merged call can be valid where a sample is not.
    example = sample(lambda x: x.new_empty(()).expand(x.shape[1:]))
    fake.infer(operator, example, attributes)
    leading = any(map(batch_axes.takes_leading, operator.inputs))
    merged = (_on_a_new_axis if leading else _on_a_named_axis)(operator, inputs, mapped, count)
    if merged is not None and _accepts(operator, merged[0], attributes):
        outputs = [merged[1](*item) for item in enumerate(binding.outputs(merged[0], attributes))]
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
    if batch_axes.has_any(operator) and operator.backward_of is None and not operator.mutated:
        torch.library.register_vmap(binding.overload, partial(_rule, binding), lib=handle)
    elif binding.reference is not None and binding.reference.exportable:
        handle.impl(operator.name, partial(_by_reference, binding), "FuncTorchBatchedDecomposition")
