"""The rules of a twice_differentiable() operator, which has forward mode too.

With J for its Jacobian and H for the Hessian of g y, there are four linear maps: J v, g J, H v,
and how J v changes with the inputs. The last has no kernel, but its transpose is the third.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import jax
import numpy
from jax import numpy as jnp
from jax.custom_derivatives import SymbolicZero

from oneop._core.abi import Wiring
from oneop._core.table import Operator
from oneop._errors import BEYOND_SECOND_ORDER
from oneop._hosts.jax import transforms
from oneop._hosts.jax.call import Plan
from oneop._hosts.jax.linear import Keys, Map, Vector


class Derivatives(NamedTuple):
    backward: Operator
    tangent: Operator
    tangent_backward: Operator


def _holding(fixed: Vector, vector: Vector) -> Vector:
    """The call's operands have the keys from 0. A vector held beside them has those below."""
    return {key: x for key, x in fixed.items() if key >= 0} | {~k: x for k, x in vector.items()}


def _held(fixed: Vector) -> Vector:
    return {~key: x for key, x in fixed.items() if key < 0}


def _operands(fixed: Vector) -> list[Any]:
    return [fixed[key] for key in sorted(fixed) if key >= 0]


@dataclasses.dataclass(frozen=True)
class _Rules:
    """A vector of inputs goes by their positions among the operands."""

    plan: Plan
    operators: Derivatives

    @property
    def places(self) -> list[int]:
        return [i for i, is_present in enumerate(self.plan.present) if is_present]

    def refuse(self, *_: Any) -> NoReturn:
        raise NotImplementedError(f"{self.plan.operator.qualified_name}: {BEYOND_SECOND_ORDER}")

    def _tangent_call(self, fixed: Vector, moves: Vector) -> tuple[Plan, list[Any]]:
        operands, places = _operands(fixed), self.places
        ports = self.operators.tangent.inputs
        moved = [port.wired_to for port in ports if port.wiring == Wiring.INPUT_TANGENT]
        present = (*self.plan.present, *(i in places for i in moved))
        plan = dataclasses.replace(self.plan, operator=self.operators.tangent, present=present)
        own = [places.index(i) for i in moved if i in places]
        tangents = [moves[n] if n in moves else jnp.zeros_like(operands[n]) for n in own]
        every = [*operands[: len(places)], *tangents, *operands[len(places) :]]
        return plan, transforms.varying(every, every)

    def _pull(
        self, plan: Plan, backward: Operator, operands: Sequence[Any], given: Vector, keys: Keys
    ) -> Vector:
        outputs = transforms.constant(plan, *operands)  # XLA drops it, since only types are read
        upstream = [given.get(i, jnp.zeros_like(y)) for i, y in enumerate(outputs)]
        needed = [self.places[n] for n in keys]
        found = transforms.gradients(plan, backward, needed, operands, outputs, upstream)
        return {n: found[self.places[n]] for n in keys}

    def tangent(self) -> Map:
        def apply(fixed: Vector, moves: Vector) -> Vector:
            plan, operands = self._tangent_call(fixed, moves)
            outputs = transforms.constant(plan, *operands)
            ports = self.operators.backward.inputs
            own = [port.wired_to for port in ports if port.wiring == Wiring.OUTPUT_GRADIENT]
            return {i: outputs[i] for i in own}

        def turned(fixed: Vector, given: Vector, keys: Keys) -> Vector:
            return self.hessian(keys)(_holding(fixed, given), _held(fixed))

        def varied(fixed: Vector, moves: Vector, further: Vector) -> Vector:
            return Map(self.refuse, apply, turned, self.refuse)(_holding(fixed, moves), further)

        return Map(
            apply, apply, lambda fixed, given, keys: self.gradient(keys)(fixed, given), varied
        )

    def gradient(self, keys: Keys) -> Map:
        def apply(fixed: Vector, given: Vector) -> Vector:
            return self._pull(self.plan, self.operators.backward, _operands(fixed), given, keys)

        def varied(fixed: Vector, given: Vector, moves: Vector) -> Vector:
            return self.hessian(keys)(_holding(fixed, given), moves)

        return Map(apply, apply, lambda fixed, moves, _: self.tangent()(fixed, moves), varied)

    def hessian(self, keys: Keys) -> Map:
        def apply(fixed: Vector, moves: Vector) -> Vector:
            plan, operands = self._tangent_call(fixed, moves)
            return self._pull(plan, self.operators.tangent_backward, operands, _held(fixed), keys)

        return Map(
            apply, apply, lambda fixed, moves, own: self.hessian(own)(fixed, moves), self.refuse
        )


def _zero_tangent(y: Any) -> Any:
    is_floating = jnp.issubdtype(y.dtype, jnp.floating)
    return jnp.zeros_like(y) if is_floating else numpy.zeros(y.shape, jax.dtypes.float0)


def call(plan: Plan, operators: Derivatives, *operands: Any) -> list[Any]:
    rules = _Rules(plan, operators)
    function = jax.custom_jvp(functools.partial(transforms.constant, plan))

    def differentiate(primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
        moves = {
            n: tangent
            for n, tangent in enumerate(tangents)
            if not isinstance(tangent, SymbolicZero) and tangent.dtype != jax.dtypes.float0
        }
        transforms.expect_served(plan, operators.backward, list(moves))
        outputs = function(*primals)
        found = rules.tangent()(dict(enumerate(primals)), moves) if moves else {}
        return outputs, [
            found[i] if i in found else _zero_tangent(y) for i, y in enumerate(outputs)
        ]

    function.defjvp(differentiate, symbolic_zeros=True)
    return function(*transforms.varying(operands, operands))
