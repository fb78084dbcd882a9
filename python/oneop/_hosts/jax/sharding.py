"""Lets each device run an operator on its own part of the batch axes."""

import functools
import math
from collections.abc import Callable, Sequence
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


def _partition(
    plan: Plan, mesh: Any, operands: Sequence[Any]
) -> tuple[Callable[..., list[Any]], list[PartitionSpec], list[PartitionSpec]]:
    """What each device runs, and the specs of its operands and results.

    Each batch axis is sharded as the first operand that shards it. All else is replicated.
    """
    count, tensors = len(operands), (*operands, *plan.results(operands))
    specs: list[list[Any]] = [[None] * len(tensor.shape) for tensor in tensors]
    summed: list[tuple[str, ...]] = [()] * (len(tensors) - count)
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

    found = [PartitionSpec(*spec) for spec in specs]
    return on_one_device, found[:count], found[count:]


def _on_automatic_axes(plan: Plan, operands: Sequence[Any]) -> list[Any]:
    """The compiler chooses the operands' shardings, and then asks how to run the call."""
    from oneop._hosts.jax import private

    def partition(mesh: Any, given: Sequence[Any], _results: Any) -> Any:
        run, inputs, outputs = _partition(plan, mesh, given)
        place = functools.partial(NamedSharding, mesh)
        return mesh, run, list(map(place, outputs)), tuple(map(place, inputs))

    partitioned = custom_partitioning(lambda *own: plan(*own))
    rule, sizes = _rule(plan, operands)
    partitioned.def_partition(
        partition,
        infer_sharding_from_operands=lambda *args: partition(*args)[2],
        sharding_rule=rule,
        **sizes,
    )
    return private.call_by_name(partitioned, repr(plan), *operands)


def explicit_mesh(operands: Sequence[Any]) -> Any:
    """The mesh along whose axes some operand's type says that it is sharded, or None."""
    shardings = [jax.typeof(x).sharding for x in operands]
    return next((each.mesh for each in shardings if any(each.spec)), None)


def _placed(value: Any, mesh: Any, spec: PartitionSpec) -> Any:
    return jax.sharding.reshard(value, NamedSharding(mesh, spec))


def _by_hand(
    run: Callable[..., list[Any]],
    mesh: Any,
    operands: Sequence[Any],
    inputs: Sequence[PartitionSpec],
    outputs: Sequence[PartitionSpec],
) -> list[Any]:
    """It takes over only the axes in the specs, since a vmap may have taken another."""
    entries = (entry for spec in inputs for entry in spec if entry is not None)
    names = {name for each in entries for name in (each if isinstance(each, tuple) else [each])}
    if not names:
        return run(*operands)
    specs = {"in_specs": tuple(inputs), "out_specs": list(outputs)}
    return jax.shard_map(run, mesh=mesh, axis_names=names, check_vma=False, **specs)(*operands)


def sharded_like(value: Any, other: Any) -> Any:
    """On explicit axes, a gradient must have its input's type."""
    mesh = explicit_mesh([value, other])
    return value if mesh is None else _placed(value, mesh, jax.typeof(other).sharding.spec)


def map_samples(
    rule: Callable[..., list[Any]], mapped: Sequence[bool], results: int, operands: Sequence[Any]
) -> list[Any]:
    """Runs vmap's rule, which reshapes and loops, where each device sees only its own samples."""
    leading = [_mesh_axes(jax.typeof(x), 0) for x, own in zip(operands, mapped, strict=True) if own]
    if not any(leading):
        return rule(*operands)
    mesh, names = explicit_mesh(operands), next(filter(None, leading))
    placed = [
        _placed(x, mesh, PartitionSpec(names, *jax.typeof(x).sharding.spec[1:])) if own else x
        for x, own in zip(operands, mapped, strict=True)
    ]
    specs = [PartitionSpec(names) if own else PartitionSpec() for own in mapped]
    return _by_hand(rule, mesh, placed, specs, [PartitionSpec(names)] * results)


def _on_explicit_axes(plan: Plan, mesh: Any, operands: Sequence[Any]) -> list[Any]:
    run, inputs, outputs = _partition(plan, mesh, list(map(jax.typeof, operands)))
    placed = [_placed(x, mesh, spec) for x, spec in zip(operands, inputs, strict=True)]
    results = _by_hand(run, mesh, placed, inputs, outputs)
    given = plan.split(operands)[0]
    for n, i in enumerate(plan.operator.mutated, plan.operator.result_count):
        results[n] = sharded_like(results[n], given[i])  # so that a loop can carry it
    return results


def call(plan: Plan, *operands: Any) -> list[Any]:
    if (mesh := explicit_mesh(operands)) is not None:
        return _on_explicit_axes(plan, mesh, operands)
    # A program with a rule for automatic axes cannot be saved, so it has one only where it matters.
    around = jax.sharding.get_abstract_mesh()
    is_symbolic = any(jax.export.is_symbolic_dim(extent) for x in operands for extent in x.shape)
    is_decided = around.manual_axes or (around.explicit_axes and not around.auto_axes)
    if jax.device_count() == 1 or is_symbolic or is_decided or not _ways(plan, operands, 1):
        return plan(*operands)
    return _on_automatic_axes(plan, operands)
