"""What a call gives: its outputs, or its gradients if it asks for some."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from oneop._check.cases import Case
from oneop._core.abi import Wiring
from oneop._hosts.torch.binding import Binding

Results = dict[str, Tensor]
# From inputs and attributes to every output: a kernel, or a reference.
Function = Callable[[Sequence[Any], Sequence[Any]], Sequence[Any]]


def named(case: Case, outputs: Sequence[Any]) -> Results:
    return {port.name: y for port, y in zip(case.operator.outputs, outputs, strict=True)}


def of(function: Function, case: Case) -> Results:
    if not case.wanted:
        return named(case, function(case.inputs, case.attributes))
    leaves = {i: case.inputs[i].detach().requires_grad_() for i in case.wanted}
    outputs = function([leaves.get(i, x) for i, x in enumerate(case.inputs)], case.attributes)
    flowing = [
        (y, gradient.to(y.dtype))
        for y, gradient in zip(outputs, case.upstream, strict=True)
        if gradient is not None and y.requires_grad
    ]
    found = [torch.zeros_like(leaf) for leaf in leaves.values()]
    if flowing:
        ys, upstream = zip(*flowing, strict=True)
        found = [*torch.autograd.grad(ys, [*leaves.values()], upstream, materialize_grads=True)]
    names = (f"grad_{case.operator.inputs[i].name}" for i in case.wanted)
    return dict(zip(names, found, strict=True))


def backward_call(binding: Binding, case: Case, outputs: Sequence[Tensor]) -> Case:
    """The call of the backward operator that gives a case's gradients."""
    assert binding.backward is not None
    operator = binding.backward.operator
    pairs = zip(outputs, case.upstream, strict=True)
    sources = {
        Wiring.FORWARD_INPUT: case.inputs,
        Wiring.FORWARD_OUTPUT: outputs,
        Wiring.OUTPUT_GRADIENT: [torch.zeros_like(y) if dy is None else dy for y, dy in pairs],
    }
    inputs = tuple(sources[port.wiring][port.wired_to] for port in operator.inputs)
    wanted = sum(1 << i for i, port in enumerate(operator.outputs) if port.wired_to in case.wanted)
    attributes = [case.attributes[attribute.wired_to] for attribute in operator.attributes[:-1]]
    return Case(operator, inputs, (*attributes, wanted))


def gradients_among(case: Case, backward: Case, outputs: Sequence[Tensor]) -> Results:
    """Those of the backward operator's outputs that the case asks for."""
    return {
        f"grad_{case.operator.inputs[port.wired_to].name}": tensor
        for port, tensor in zip(backward.operator.outputs, outputs, strict=True)
        if port.wired_to in case.wanted
    }
