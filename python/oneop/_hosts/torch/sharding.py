"""Tells DTensor that an operator runs on each shard of a batch axis with no communication."""

from functools import partial
from typing import Any

from oneop._core import batch_axes
from oneop._core.table import Described
from oneop._hosts.torch import fake, private
from oneop._hosts.torch.binding import Binding


def _placements(binding: Binding, *args: Any) -> list[tuple[list[Any], list[Any]]]:
    """Each acceptable way to place the outputs and the arguments, on one axis of a mesh."""
    from torch.distributed.tensor import Partial, Replicate, Shard

    operator = binding.operator
    inputs, attributes = operator.complete(args)
    described = [
        None if spec is None else Described(fake.dtype_name(spec.tensor_meta.dtype), spec.shape)
        for spec in inputs
    ]
    shapes = [None if tensor is None else tensor.shape for tensor in described]
    # A gradient that is not wanted is an empty tensor, the same on every shard.
    wanted = attributes[-1] if operator.backward_of else -1
    for i, output in enumerate(fake.infer_described(operator, described, attributes)):
        shapes.append(output.shape if wanted >> i & 1 else None)

    def placed(axes: list[int | None], is_split: bool) -> tuple[list[Any], list[Any]]:
        count = len(inputs)
        given = [
            None if shape is None else Replicate() if axis is None else Shard(axis)
            for shape, axis in zip(shapes[:count], axes[:count], strict=True)
        ]
        results = [
            Replicate()
            if shape is None or not is_split
            else Partial()
            if axis is None
            else Shard(axis)
            for shape, axis in zip(shapes[count:], axes[count:], strict=True)
        ]
        return results, operator.arrange(given, [None] * len(attributes))[: len(args)]

    ways = batch_axes.splits(operator, shapes, inputs[0].mesh.size()).values()
    return [placed([None] * len(shapes), False), *(placed(axes, True) for axes in ways)]


def register(binding: Binding) -> None:
    """DTensor may move an input before the call, so one that is changed in place has no rule."""
    from torch.distributed.tensor.experimental import register_sharding

    if batch_axes.has_any(binding.operator) and not binding.operator.mutated:
        register_sharding(binding.overload)(partial(_placements, binding))
        private.cache_shardings_by_every_argument(binding.overload)
