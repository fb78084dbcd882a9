"""A primitive that is linear in some operands, and whose rules are given as functions.

custom_vjp has no forward mode, and custom_jvp needs something that JAX can transpose. This is that.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

# Arrays by number. One that is left out is zero.
Vector = dict[int, Any]
Keys = tuple[int, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class Map:
    """Each function takes the operands that the map depends on, and then a vector."""

    apply: Callable[[Vector, Vector], Vector]
    like: Callable[[Vector, Vector], Vector]  # only the types of its results are used
    transposed: Callable[[Vector, Vector, Keys], Vector]  # gives these entries
    varied: Callable[[Vector, Vector, Vector], Vector]  # as the first operands move along the last

    def __call__(self, fixed: Vector, vector: Vector) -> Vector:
        operands, tree = jax.tree.flatten((fixed, vector))
        traced, shapes = jax.make_jaxpr(self.like, return_shape=True)(fixed, vector)
        keys, types = tuple(sorted(shapes)), tuple(traced.out_avals)
        results = _primitive.bind(*operands, call=_Call(self, tree, keys, types))
        return dict(zip(keys, results, strict=True))

    def mapped(self) -> "Map":
        """Over the first axis of every operand."""

        def transposed(fixed: Vector, vector: Vector, keys: Keys) -> Vector:
            return jax.vmap(lambda *own: self.transposed(*own, keys))(fixed, vector)  # type: ignore[call-arg]

        return Map(jax.vmap(self.apply), jax.vmap(self.like), transposed, jax.vmap(self.varied))


@dataclasses.dataclass(frozen=True, eq=False)
class _Call:
    map: Map
    tree: Any  # of the operands
    keys: Keys  # of the results
    types: tuple[Any, ...]

    def split(self, operands: Sequence[Any]) -> tuple[Vector, Vector]:
        return self.tree.unflatten(operands)


def _without_zeros(vector: Vector) -> Vector:
    return {key: x for key, x in vector.items() if not isinstance(x, ad.Zero)}


def _apply(*operands: Any, call: _Call) -> list[Any]:
    results = call.map.apply(*call.split(operands))
    return [results[key] for key in call.keys]


def _differentiate(
    operands: Sequence[Any], tangents: Sequence[Any], call: _Call
) -> tuple[list[Any], list[Any]]:
    fixed, vector = call.split(operands)
    moves, change = map(_without_zeros, call.split(tangents))
    terms = [call.map(fixed, change)] if change else []
    terms += [call.map.varied(fixed, vector, moves)] if moves else []
    totals = [functools.reduce(jax.lax.add, [term[key] for term in terms]) for key in call.keys]
    return _primitive.bind(*operands, call=call), totals


def _transpose(upstream: Sequence[Any], *operands: Any, call: _Call) -> list[Any]:
    fixed, vector = call.split(operands)
    given = _without_zeros(dict(zip(call.keys, upstream, strict=True)))
    needed = tuple(key for key, x in vector.items() if ad.is_undefined_primal(x))
    found = call.map.transposed(fixed, given, needed) if given else {}
    return [*[None] * len(fixed), *map(found.get, vector)]


def _batch(
    operands: Sequence[Any], axes: Sequence[int | None], call: _Call
) -> tuple[list[Any], list[int]]:
    leading = jax.vmap(lambda *own: own, in_axes=tuple(axes))(*operands)
    results = call.map.mapped()(*call.split(leading))
    return [results[key] for key in call.keys], [0] * len(results)


_primitive = Primitive("oneop_linear")
_primitive.multiple_results = True
_primitive.def_impl(_apply)
_primitive.def_abstract_eval(lambda *operands, call: call.types)
mlir.register_lowering(_primitive, mlir.lower_fun(_apply, multiple_results=True))
ad.primitive_jvps[_primitive] = _differentiate
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batch
