"""Lets each device run an operator on its own part of the batch axes."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
from jax.experimental.custom_partitioning import custom_partitioning
from jax.sharding import NamedSharding, PartitionSpec

from oneop._core import batch_axes
from oneop._hosts.jax.call import Plan


def _ways(plan: Plan, operands: Sequence[Any], pieces: int) -> dict[str, list[int | None]]:
    """batch_axes.splits(), with an entry for each operand and then each result."""
    inputs, numbers = plan.split(operands)
    results = dict(zip(plan.wanted, plan.results(operands), strict=True))
    tensors = [*inputs, *map(results.get, range(len(plan.operator.outputs)))]
    shapes = [None if tensor is None else tensor.shape for tensor in tensors]
    found = {}
    for name, axes in batch_axes.splits(plan.operator, shapes, pieces).items():
        found[name] = [axis for axis, shape in zip(axes, shapes, strict=True) if shape is not None]
        found[name][sum(plan.present) : sum(plan.present)] = [None] * len(numbers)
    return found


def _rule(plan: Plan, operands: Sequence[Any]) -> tuple[str, dict[str, int]]:
    """As an einsum, from which the compiler carries shardings through the call."""
    shapes = [x.shape for x in (*operands, *plan.results(operands))]
    words = [[f"t{n}_{axis}" for axis in range(len(shape))] for n, shape in enumerate(shapes)]
    sizes = {}
    for number, axes in enumerate(_ways(plan, operands, 1).values()):
        extents = {n: shapes[n][axis] for n, axis in enumerate(axes) if axis is not None}
        common = math.gcd(*extents.values())
        for n, axis in enumerate(axes):
            if axis is None or common <= 1:
                continue
            if extents[n] == common:
                words[n][axis] = f"b{number}"
            else:
                sizes[words[n][axis]] = extents[n] // common
                words[n][axis] = f"(b{number} {words[n][axis]})"
    spelled = [" ".join(tensor) for tensor in words]
    return f"{', '.join(spelled[: len(operands)])} -> {', '.join(spelled[len(operands) :])}", sizes


def _mesh_axes(operand: Any, axis: int | None) -> tuple[str, ...]:
    spec = getattr(operand.sharding, "spec", ())
    entry = spec[axis] if axis is not None and axis < len(spec) else None
    return () if entry is None else entry if isinstance(entry, tuple) else (entry,)


def _partition(plan: Plan, mesh: Any, operands: Sequence[Any], results: Sequence[Any]) -> Any:
    """Each batch axis is sharded as the first operand that shards it. All else is replicated."""
    count, tensors = len(operands), (*operands, *results)
    specs: list[list[Any]] = [[None] * len(tensor.shape) for tensor in tensors]
    summed: list[tuple[str, ...]] = [()] * len(results)
    used: set[str] = set()
    for axes in _ways(plan, operands, 1).values():
        names = next(filter(None, map(_mesh_axes, operands, axes)), ())
        pieces = math.prod(mesh.shape[name] for name in names)
        extents = [x.shape[axis] for x, axis in zip(tensors, axes, strict=True) if axis is not None]
        if not names or used.intersection(names) or any(extent % pieces for extent in extents):
            continue
        used.update(names)
        for n, axis in enumerate(axes):
            if axis is not None:
                specs[n][axis] = names
            elif n >= count:
                summed[n - count] += names

    def on_one_device(*parts: Any) -> list[Any]:
        pairs = zip(plan(*parts), summed, strict=True)
        return [jax.lax.psum(y, names) if names else y for y, names in pairs]

    shardings = [NamedSharding(mesh, PartitionSpec(*spec)) for spec in specs]
    return mesh, on_one_device, shardings[count:], tuple(shardings[:count])


def call(plan: Plan, *operands: Any) -> list[Any]:
    """A program with this rule cannot be saved, so it is used only where it can matter."""
    is_symbolic = any(jax.export.is_symbolic_dim(extent) for x in operands for extent in x.shape)
    is_manual = bool(jax.sharding.get_abstract_mesh().manual_axes)
    if jax.device_count() == 1 or is_symbolic or is_manual or not _ways(plan, operands, 1):
        return plan(*operands)
    partitioned = custom_partitioning(lambda *own: plan(*own))
    rule, sizes = _rule(plan, operands)
    partition = functools.partial(_partition, plan)
    partitioned.def_partition(
        partition,
        infer_sharding_from_operands=lambda *args: partition(*args)[2],
        sharding_rule=rule,
        **sizes,
    )
    return partitioned(*operands)
