"""The rules that let a call be mapped and differentiated."""

import contextlib
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
from jax import numpy as jnp
from jax.custom_derivatives import SymbolicZero

from oneop._core import batch_axes, mapping
from oneop._core.abi import Wiring
from oneop._core.table import Operator
from oneop._errors import ArgumentError
from oneop._hosts.jax import sharding
from oneop._hosts.jax.call import Plan


def _in_one_call(plan: Plan, mapped: Sequence[bool], *operands: Any) -> list[Any] | None:
    """vmap by way of a batch axis, if one serves."""
    pairs = list(zip(operands, mapped, strict=True))
    count = next(x.shape[0] for x, is_mapped in pairs if is_mapped)
    results = plan.results([jax.ShapeDtypeStruct(x.shape[axes:], x.dtype) for x, axes in pairs])
    inputs, numbers = plan.split(operands)
    mapped_inputs, mapped_numbers = plan.split(mapped, False)
    ports = [plan.operator.outputs[i] for i in plan.wanted]
    # Joining the samples to a named axis would scatter them among the devices.
    joins = not all(map(batch_axes.takes_leading, ports))
    if any(mapped_numbers) or (joins and sharding.explicit_mesh(operands) is not None):
        return None
    merged = mapping.merge(jnp, plan.operator, inputs, mapped_inputs, count, ports)
    if merged is not None:
        with contextlib.suppress(ArgumentError):  # too many axes, or an extent of 1 was broadcast
            whole = _mappable(plan, *[x for x in merged[0] if x is not None], *numbers)
            return list(map(merged[1], whole, ports, [result.shape for result in results]))
    return None


def _on_own_samples(plan: Plan, mapped: Sequence[bool], *operands: Any) -> list[Any]:
    """vmap, where the samples are not sharded on explicit axes."""
    pairs = list(zip(operands, mapped, strict=True))

    def one(sample: Sequence[Any]) -> list[Any]:
        own = iter(sample)
        return _mappable(plan, *[next(own) if is_mapped else x for x, is_mapped in pairs])

    samples = [x for x, is_mapped in pairs if is_mapped]
    return _in_one_call(plan, mapped, *operands) or jax.lax.map(one, samples)


def _mappable(plan: Plan, *operands: Any) -> list[Any]:
    function = jax.custom_batching.custom_vmap(functools.partial(sharding.call, plan))

    @function.def_vmap
    def rule(_count: Any, mapped: Sequence[bool], *own: Any) -> tuple[Any, Any]:
        count, each = len(plan.wanted), functools.partial(_on_own_samples, plan, mapped)
        found = _in_one_call(plan, mapped, *own) or sharding.map_samples(each, mapped, count, own)
        return found, [True] * count

    return function(*operands)


def varying(values: Sequence[Any], like: Sequence[Any]) -> list[Any]:
    """Under shard_map, marks each value as differing wherever one of `like` does."""

    def axes_of(x: Any) -> frozenset[str]:
        return jax.typeof(x).mat.varying

    every = frozenset().union(*map(axes_of, like))
    cast = functools.partial(jax.lax.pcast, to="varying")
    return [cast(x, tuple(lacking)) if (lacking := every - axes_of(x)) else x for x in values]


def constant(plan: Plan, *operands: Any) -> list[Any]:
    """A call that refuses to be differentiated."""
    function = jax.custom_jvp(lambda *own: varying(_mappable(plan, *own), own))

    @function.defjvp
    def refuse(primals: Any, tangents: Any) -> Any:
        raise NotImplementedError(
            f"{plan.operator.qualified_name}: in JAX it has a first derivative only. For more, "
            "declare it twice_differentiable()"
        )

    return function(*operands)


def gradients(
    plan: Plan,
    backward: Operator,
    needed: Sequence[int],
    operands: Sequence[Any],
    outputs: Sequence[Any],
    upstream: Sequence[Any],
) -> dict[int, Any]:
    """By the position of the input. What the backward operator does not read, XLA drops."""
    inputs, numbers = plan.split(operands)
    zeros = varying([jnp.zeros_like(y) for y in outputs], outputs)
    sources = {
        Wiring.FORWARD_INPUT: inputs,
        Wiring.FORWARD_OUTPUT: outputs,
        Wiring.OUTPUT_GRADIENT: [
            zero if isinstance(gradient, SymbolicZero) or gradient.dtype != zero.dtype else gradient
            for gradient, zero in zip(upstream, zeros, strict=True)
        ],
    }
    tensors = [sources[port.wiring][port.wired_to] for port in backward.inputs]
    wires = [attribute.wired_to for attribute in backward.attributes[:-1]]
    targets = [port.wired_to for port in backward.outputs]
    wanted = sum(1 << bit for bit, target in enumerate(targets) if target in needed)
    given = dict(zip(plan.run_time, numbers, strict=True))
    own = dataclasses.replace(
        plan,
        operator=backward,
        present=tuple(tensor is not None for tensor in tensors),
        attributes=(*(plan.attributes[i] for i in wires), wanted),
        run_time=tuple(k for k, i in enumerate(wires) if i in given),
    )
    present = [tensor for tensor in tensors if tensor is not None]
    found = constant(own, *present, *(given[i] for i in wires if i in given))
    pairs = zip((targets[i] for i in own.wanted), found, strict=True)
    return {i: sharding.sharded_like(gradient, inputs[i]) for i, gradient in pairs}


def expect_served(plan: Plan, backward: Operator | None, varied: Sequence[int]) -> None:
    """Refuses the operands among these that the backward operator gives no gradient."""
    operator = plan.operator
    places = [i for i, is_present in enumerate(plan.present) if is_present]
    names = [
        *(operator.inputs[i].name for i in places),
        *(operator.attributes[i].name for i in plan.run_time),
    ]
    served = [port.wired_to for port in backward.outputs] if backward else []
    for n in varied:
        if n >= len(places):
            raise NotImplementedError(
                f"{operator.qualified_name}: {names[n]} is an attribute, which gets no gradient. "
                "Declare it as an input of the operator, or use jax.lax.stop_gradient"
            )
        if places[n] not in served:
            raise NotImplementedError(
                f"{operator.qualified_name}: in JAX, a gradient for {names[n]} needs a "
                "backward operator that gives it. Add one, or use jax.lax.stop_gradient"
            )


def call(plan: Plan, backward: Operator | None, *operands: Any) -> list[Any]:
    places = [i for i, is_present in enumerate(plan.present) if is_present]
    function = jax.custom_vjp(functools.partial(constant, plan))

    def forward(*given: Any) -> tuple[Any, Any]:
        varied = [
            n
            for n, x in enumerate(given)
            if x.perturbed and jnp.issubdtype(x.value.dtype, jnp.floating)
        ]
        expect_served(plan, backward, varied)
        values = [x.value for x in given]
        outputs = constant(plan, *values)
        # The set travels as an empty array's shape. JAX keeps only the last structure that this
        # function gave, even when it reuses an earlier trace.
        needed = jnp.zeros((0, sum(1 << places[n] for n in varied)), bool)
        return outputs, (values, outputs, needed)

    def reverse(saved: Any, upstream: Sequence[Any]) -> tuple[Any, ...]:
        values, outputs, bits = saved
        needed = [place for place in places if bits.shape[-1] >> place & 1]
        found = (
            gradients(plan, backward, needed, values, outputs, upstream)
            if backward and needed
            else {}
        )
        return *map(found.get, places), *[None] * len(plan.run_time)

    function.defvjp(forward, reverse, symbolic_zeros=True)
    return function(*varying(operands, operands))
