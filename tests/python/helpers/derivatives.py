"""Compares an operator's derivatives with autograd's of an oracle, on the CPU and simulated."""

import ctypes

import torch
from torch.autograd import forward_ad

from oneop._check import guarded
from oneop._core import abi
from oneop._core.abi import Wiring
from oneop._hosts.torch import fake
from oneop._hosts.torch.binding import binding_of
from oneop._hosts.torch.mutation import as_tuple


def is_floating(x):
    return x is not None and x.is_floating_point()


def _random_like(tensors, seed):
    generator = torch.Generator().manual_seed(seed)
    return [
        torch.randn(x.shape, generator=generator).to(x.dtype) if is_floating(x) else None
        for x in tensors
    ]


def _leaves(inputs, wanted=None):
    return [
        x.detach().requires_grad_(wanted is None or n in wanted) if is_floating(x) else x
        for n, x in enumerate(inputs)
    ]


def _pull(outputs, leaves, upstream, **options):
    loss = sum((y * g).sum() for y, g in zip(outputs, upstream, strict=True) if g is not None)
    leaves = [x for x in leaves if is_floating(x) and x.requires_grad]
    if not loss.requires_grad:
        return list(map(torch.zeros_like, leaves))
    return list(torch.autograd.grad(loss, leaves, materialize_grads=True, **options))


def gradients(function, inputs, wanted=None):
    leaves = _leaves(inputs, wanted)
    outputs = as_tuple(function(*leaves))
    return _pull(outputs, leaves, _random_like(outputs, 1))


def tangents(function, inputs):
    with forward_ad.dual_level():
        pairs = zip(inputs, _random_like(inputs, 2), strict=True)
        duals = [
            x if move is None else forward_ad.make_dual(x.contiguous(), move) for x, move in pairs
        ]
        outputs = filter(is_floating, as_tuple(function(*duals)))
        pairs = [forward_ad.unpack_dual(y) for y in outputs]
        return [torch.zeros_like(y) if move is None else move for y, move in pairs]


def second_derivatives(function, inputs):
    """The gradient's own, in the inputs and then in the outputs' gradients."""
    leaves = _leaves(inputs)
    outputs = as_tuple(function(*leaves))
    upstream = _leaves(_random_like(outputs, 1))
    first = _pull(outputs, leaves, upstream, create_graph=True)
    moves = [move for move in _random_like(inputs, 2) if move is not None]
    return _pull(first, [*leaves, *upstream], moves)


def assert_agree(found, expected, tolerance=1e-10):
    """Beside each tensor's largest element."""
    for got, exact in zip(found, expected, strict=True):
        limit = tolerance * max(exact.abs().max().item() if exact.numel() else 0, 1)
        torch.testing.assert_close(got.double(), exact.double(), atol=limit, rtol=0)


def _simulate(operator, inputs, attributes, deterministic):
    """Runs the CUDA kernel of a library that was built for the simulator."""
    outputs = fake.allocate(operator, inputs, attributes)
    fields = {
        name: (abi.Tensor * len(tensors))(*map(guarded.raw, tensors))
        for name, tensors in (("inputs", inputs), ("outputs", outputs))
    }
    context = abi.Context(abi.DEVICES.index("cuda"), -1, deterministic)
    size = operator.call("workspace", attributes, context=context, **fields).workspace_bytes
    workspace = torch.full([size + 16], 255, dtype=torch.uint8)
    context.workspace = ctypes.c_void_p(workspace.data_ptr())
    operator.call("run", attributes, context=context, **fields)
    return outputs


def simulated_outputs(library, name, inputs, attributes=()):
    return _simulate(binding_of(library, name).operator, inputs, attributes, False)


def simulated(library, name, inputs, attributes=(), deterministic=False):
    """What gradients() and tangents() give, and the first part of second_derivatives(). The last
    two are None unless it is twice_differentiable()."""
    binding = binding_of(library, name)
    upstream = _random_like(fake.allocate(binding.operator, inputs, attributes), 1)
    ports = [p for p in binding.backward.operator.inputs if p.wiring == Wiring.OUTPUT_GRADIENT]
    flowing = [
        upstream[port.wired_to]
        if port.wiring == Wiring.OUTPUT_GRADIENT
        else simulated_outputs(library, name, inputs, attributes)[port.wired_to]
        for port in binding.backward.operator.inputs[: -len(inputs)]
    ]
    targets = [port.wired_to for port in binding.backward.operator.outputs]

    def pulled(backward, tensors):
        wanted = sum((inputs[i] is not None) << bit for bit, i in enumerate(targets))
        own = [*flowing, *tensors]
        found = _simulate(backward.operator, own, [*attributes, wanted], deterministic)
        return [found[bit] for bit in range(len(targets)) if wanted >> bit & 1]

    first = pulled(binding.backward, inputs)
    if binding.tangent is None:
        return first, None, None
    moves = _random_like(inputs, 2)
    both = [*inputs, *(moves[i] for i in targets)]
    changes = _simulate(binding.tangent.operator, both, attributes, False)
    return first, [changes[port.wired_to] for port in ports], pulled(binding.tangent.backward, both)


def assert_simulated_agree(
    library, name, oracle, inputs, attributes=(), deterministic=False, tolerance=1e-10
):
    first, changes, second = simulated(library, name, inputs, attributes, deterministic)
    assert_agree(first, gradients(oracle, inputs), tolerance)
    if changes is not None:
        assert_agree(changes, tangents(oracle, inputs), tolerance)
        assert_agree(second, second_derivatives(oracle, inputs)[: len(second)], tolerance)
