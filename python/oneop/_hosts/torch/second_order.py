"""Forward mode and second derivatives, from a twice_differentiable() operator's kernels.

With J for its Jacobian, its tangent operator gives J v, and its backward operator gives g J. The
tangent's own backward operator gives the Hessian of g y times v. All else follows from those.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from oneop._core.abi import Wiring
from oneop._hosts.torch.binding import Binding
from oneop._hosts.torch.mutation import as_tuple

Values = Sequence[Any]
Call = Callable[[Binding, Values, Values], Any]


def applies(binding: Binding) -> bool:
    """Whether it is such an operator, or the backward of one."""
    return (binding.forward or binding).tangent is not None


def _filled(tangents: Values, inputs: Values) -> list[Tensor | None]:
    """With zeros for those that are missing."""
    return [
        x if x is None else torch.zeros_like(x) if tangent is None else tangent.to(x.dtype)
        for tangent, x in zip(tangents, inputs, strict=True)
    ]


def _with_tangents(tangent: Binding, inputs: Values, tangents: Values) -> list[Any]:
    """The tangent operator's inputs, given an entry for each of the forward's."""
    ports = tangent.operator.inputs
    moved = [port.wired_to for port in ports if port.wiring == Wiring.INPUT_TANGENT]
    return [*inputs, *_filled([tangents[i] for i in moved], [inputs[i] for i in moved])]


def _curvature(
    call: Call, backward: Binding, inputs: Values, tangents: Values, attributes: Values
) -> tuple[Any, ...]:
    """How the backward operator's outputs change as the forward's inputs move along `tangents`."""
    assert backward.forward is not None
    tangent, count = backward.forward.tangent, len(inputs) - len(tangents)
    assert tangent is not None and tangent.backward is not None
    own = [*inputs[:count], *_with_tangents(tangent, inputs[count:], tangents)]
    outputs = len(backward.operator.outputs)
    wanted = attributes[-1] & (1 << outputs) - 1
    return as_tuple(call(tangent.backward, own, [*attributes[:-1], wanted]))[:outputs]


def tangents(
    call: Call, binding: Binding, inputs: Values, moves: Values, attributes: Values
) -> tuple[Any, ...]:
    """Those of the outputs, given the inputs' or None."""
    if binding.tangent is not None:
        own = _with_tangents(binding.tangent, inputs, moves)
        return as_tuple(call(binding.tangent, own, attributes))
    assert binding.forward is not None
    count = len(inputs) - len(binding.forward.operator.inputs)
    terms = []
    if any(move is not None for move in moves[:count]):
        own = [*_filled(moves[:count], inputs[:count]), *inputs[count:]]
        terms.append(as_tuple(call(binding, own, attributes)))
    if any(move is not None for move in moves[count:]):
        terms.append(_curvature(call, binding, inputs, moves[count:], attributes))
    return terms[0] if len(terms) == 1 else tuple(map(torch.add, *terms))


def gradients(
    call: Call,
    backward: Binding,
    inputs: Values,
    upstream: Values,
    attributes: Values,
    needed: Sequence[bool],
) -> list[Tensor | None]:
    """Those of a backward operator's inputs."""
    assert backward.forward is not None
    operator, count = backward.operator, len(inputs) - len(backward.forward.operator.inputs)
    moves: list[Any] = [None] * (len(inputs) - count)
    for bit, (port, gradient) in enumerate(zip(operator.outputs, upstream, strict=True)):
        if attributes[-1] >> bit & 1:
            moves[port.wired_to] = gradient

    found: list[Tensor | None] = [None] * len(inputs)
    if any(needed[:count]):
        changes = tangents(call, backward.forward, inputs[count:], moves, attributes[:-1])
        found[:count] = [changes[port.wired_to] for port in operator.inputs[:count]]
    places = [count + port.wired_to for port in operator.outputs]
    if wanted := sum(needed[place] << bit for bit, place in enumerate(places)):
        changes = _curvature(call, backward, inputs, moves, [*attributes[:-1], wanted])
        for place, change in zip(places, changes, strict=True):
            found[place] = change
    return [gradient if need else None for gradient, need in zip(found, needed, strict=True)]
