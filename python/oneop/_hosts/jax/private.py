"""The private part of JAX that oneop uses: the name under which XLA finds a partitioning rule."""

import hashlib
from collections.abc import Callable
from typing import Any

import jax
from jax._src import custom_partitioning
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.interpreters import mlir

_call = Primitive("oneop_partitioned")
_call.multiple_results = True
jax._src.dispatch.prim_requires_devices_during_lowering.add(_call)
_rules: dict[bytes, Any] = {}  # JAX's own table of them is weak


def _lower(context: Any, *values: Any, step: Any, name: str) -> Any:
    results = custom_partitioning._custom_partitioning_lowering_rule(
        context, *values, **step.params
    )
    attributes = getattr(results[0].owner, "attributes", {})
    config = attributes["backend_config"] if "backend_config" in attributes else None  # noqa: SIM401
    address = config.value.encode() if isinstance(config, ir.StringAttr) else None
    if address in custom_partitioning._sharding_callbacks:  # or else one device runs the bare call
        rule = custom_partitioning._sharding_callbacks[address]
        devices = context.module_context.axis_context
        facts = name, context.avals_in, rule.mesh, getattr(devices, "device_assignment", None)
        key = hashlib.sha256(repr(facts).encode()).hexdigest()
        custom_partitioning._sharding_callbacks[key.encode()] = _rules[key.encode()] = rule
        attributes["backend_config"] = ir.StringAttr.get(key)
    return results


mlir.register_lowering(_call, _lower)
_call.def_abstract_eval(lambda *_, step, name: [result.aval for result in step.outvars])
_call.def_impl(lambda *values, step, name: step.primitive.bind(*values, **step.params))


class _Step:
    """An equation, which as a parameter must be hashable."""

    def __init__(self, equation: Any) -> None:
        self.primitive, self.params = equation.primitive, equation.params
        self.outvars = equation.outvars


def call_by_name(partitioned: Callable[..., Any], name: str, *operands: Any) -> list[Any]:
    """Calls a custom_partitioning, whose rule `name` must identify. JAX would name the rule by its
    address, so that no other process could find the program in the persistent cache."""
    (equation,) = jax.make_jaxpr(partitioned)(*operands).eqns
    return list(_call.bind(*operands, step=_Step(equation), name=name))
