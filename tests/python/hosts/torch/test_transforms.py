"""PyTorch's transforms, alone and in pairs, against the same formula in plain PyTorch."""

import contextlib
import itertools

import numpy as np
import pytest
import torch
import torch._dynamo.compiled_autograd
from support import TILT, noise
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from oneop import ops


def under_autocast(function):
    def transformed(*inputs):
        with torch.autocast("cpu", torch.bfloat16):
            return function(*inputs)

    return transformed


def under_vmap(function):
    return lambda *inputs: torch.vmap(function)(*(torch.stack([x, x / 2]) for x in inputs)).sum(0)


def under_checkpoint(function):
    return lambda *inputs: checkpoint(function, *inputs, use_reentrant=False)


def under_hooks(function):
    def transformed(*inputs):
        with torch.autograd.graph.saved_tensors_hooks(lambda x: [x.clone()], lambda x: x[0]):
            return function(*inputs)

    return transformed


def under_compile(function):
    return torch.compile(function, backend="aot_eager")


def second_order(function):
    def transformed(*inputs):
        loss = function(*inputs).float().square().sum()
        return torch.autograd.grad(loss, inputs[1], create_graph=True)[0]

    return transformed


TRANSFORMS = [
    under_autocast,
    under_vmap,
    under_checkpoint,
    under_hooks,
    under_compile,
    second_order,
]


def with_policy(formula, dtype):
    """What an autocast policy means: the inputs are cast, and nothing inside is."""

    def plain(*inputs):
        if torch.is_autocast_enabled("cpu"):
            inputs = [x.to(dtype) for x in inputs]
        with torch.autocast("cpu", enabled=False):
            return formula(*inputs)

    return plain


def plain_cell(gates, cell):
    opening, output, candidate = gates.chunk(3, 1)
    return torch.tanh(cell + functional.elu(candidate) * opening.sigmoid()) * output.sigmoid()


@pytest.fixture(params=["a backward kernel", "no backward kernel"])
def subject(request, features):
    """An operator after a product that autocast lowers, its plain twin, and their inputs."""
    if request.param == "a backward kernel":
        pair = (lambda *inputs: ops.lltm_cell(*inputs)[0]), with_policy(plain_cell, torch.float32)
    else:
        pair = features.mix, with_policy(lambda a, b: 0.25 * a + 0.1 * b * b, torch.bfloat16)
    weight = torch.randn(4, 12 if request.param == "a backward kernel" else 4) / 2
    inputs = [torch.randn(3, 4, requires_grad=True) for _ in range(2)]
    return *(lambda x, state, f=f: f(x @ weight, state) for f in pair), inputs


def outcome(function, inputs):
    torch.compiler.reset()
    result = function(*inputs)
    upstream = torch.linspace(-1, 2, result.numel(), dtype=result.dtype).view_as(result)
    return result, *torch.autograd.grad(result, inputs, upstream, materialize_grads=True)


# Plain PyTorch refuses each of these, whatever the function.
REFUSED = {
    (under_vmap, under_checkpoint),
    (under_vmap, second_order),
}


@pytest.mark.parametrize(
    ("outer", "inner"),
    itertools.permutations(TRANSFORMS, 2),
    ids=lambda transform: transform.__name__,
)
def test_pairs(subject, outer, inner):
    ours, plain, inputs = subject
    if (outer, inner) in REFUSED:
        for function in (plain, ours):
            with pytest.raises(RuntimeError):
                outcome(outer(inner(function)), inputs)
        return
    if second_order in (outer, inner):  # AOTAutograd has no double backward, so Dynamo goes alone
        alone = {under_compile: lambda function: torch.compile(function, backend="eager")}
        outer, inner = alone.get(outer, outer), alone.get(inner, inner)
    tolerance = 3e-2 if under_autocast in (outer, inner) else 1e-5  # bfloat16 has 8 bits
    torch.testing.assert_close(
        outcome(outer(inner(ours)), inputs),
        outcome(outer(inner(plain)), inputs),
        atol=tolerance,
        rtol=tolerance,
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_an_autocast_policy_holds_under_vmap_and_torch_func(dtype):
    gates, cell = torch.randn(3, 4, 6).bfloat16(), torch.randn(3, 4, 2).to(dtype)
    expected = torch.vmap(plain_cell)(gates.float(), cell.float())
    with torch.autocast("cpu", torch.bfloat16):
        batched = torch.vmap(ops.lltm_cell)(gates, cell)[0]
        (pulled, _), _ = torch.func.vjp(ops.lltm_cell, gates[0], cell[0])
    torch.testing.assert_close((batched, pulled), (expected, expected[0]))


@pytest.mark.parametrize(
    "surroundings", [torch.autograd.graph.save_on_cpu, lambda: torch.autocast("cpu")]
)
def test_a_references_gradient_ignores_where_backward_is_called(surroundings):
    source = torch.tensor([[0.0, 0], [8, 1], [7, 6], [1, 5]], requires_grad=True)
    target = source.detach() + noise((4, 2))
    found = []
    for context in (contextlib.nullcontext(), surroundings()):
        with context:
            found += torch.autograd.grad(ops.perspective_transform(source, target).sum(), source)
    assert torch.equal(*found)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_compiled_autograd_after_an_eager_forward(subject, backend):
    ours, plain, inputs = subject
    torch.compiler.reset()
    loss = ours(*inputs).square().sum()
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend=backend, fullgraph=True)):
        loss.backward()
    expected = torch.autograd.grad(plain(*inputs).square().sum(), inputs)
    torch.testing.assert_close(tuple(x.grad for x in inputs), expected)


@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
def test_inductor_with_sizes_that_depend_on_data(layout):
    def function(image, size):
        height, width = size.tolist()
        return ops.ncrelu(ops.warp_perspective(image, torch.eye(3), (height, width)) - 0.5) + 1

    image = noise((2, 3, 9, 10)).contiguous(memory_format=layout)
    torch.compiler.reset()
    with torch._dynamo.config.patch(capture_scalar_outputs=True):
        compiled = torch.compile(function, fullgraph=True)
        for height, width in ((5, 6), (1, 1), (1, 7)):
            crop = image[..., :height, :width] - 0.5
            expected = torch.cat([crop.clamp(min=0), crop.clamp(max=0)], 1) + 1
            torch.testing.assert_close(compiled(image, torch.tensor([height, width])), expected)


def test_arguments_changed_after_the_forward_do_not_change_the_gradient():
    image = noise((1, 2, 6, 7)).requires_grad_()
    (expected,) = torch.autograd.grad(
        ops.warp_perspective(image, torch.tensor(TILT), (4, 5)).sum(), image
    )
    matrix, size = np.array(TILT, np.float32), [4, 5]
    loss = ops.warp_perspective(image, matrix, size).sum()
    matrix[0, 2], size[0] = 5, 3
    assert torch.equal(torch.autograd.grad(loss, image)[0], expected)
