"""Forward plus backward: the warp beside kornia, and the LLTM beside the plain PyTorch cell."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import kornia
import torch
from rows import Row, gradients, peak_memory, race, tilts
from torch import Tensor

import oneop


def _peaks(steps: Mapping[str, Callable[[], Any]]) -> str:
    return "peak MB: " + ", ".join(
        f"{name} {peak_memory(step):.1f}" for name, step in steps.items()
    )


def warp() -> Iterator[Row]:
    for shape in ((32, 3, 224, 224), (1, 3, 1080, 1920)):
        torch.compiler.reset()
        image = torch.rand(shape, requires_grad=True)
        matrix = tilts(shape[0], *shape[2:]).requires_grad_()
        upstream = torch.rand(shape)
        plain = kornia.geometry.warp_perspective
        warps: dict[str, Any] = {
            "oneop": oneop.ops.warp_perspective,
            "kornia": plain,
            "kornia compiled": torch.compile(plain),
        }
        steps = {
            name: functools.partial(
                gradients,
                functools.partial(warp, image, matrix, shape[2:]),
                [image, matrix],
                upstream,
            )
            for name, warp in warps.items()
        }
        for got, expected in zip(steps["oneop"](), steps["kornia"](), strict=True):
            assert (got - expected).norm() < 0.05 * expected.norm()  # kornia's positions are floats
        peaks = _peaks(steps)
        work = f"warp forward + backward, {'x'.join(map(str, shape))}"
        yield race(work, steps.pop("oneop"), dict(steps), 3, peaks)


def plain_lltm(
    x: Tensor, hidden: Tensor, cell: Tensor, weights: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor]:
    gates = torch.nn.functional.linear(torch.cat([hidden, x], 1), weights, bias).chunk(3, 1)
    new_cell = cell + torch.nn.functional.elu(gates[2]) * torch.sigmoid(gates[0])
    return torch.tanh(new_cell) * torch.sigmoid(gates[1]), new_cell


class PlainLLTM(oneop.nn.LLTM):
    def forward(self, input: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        return plain_lltm(input, *state, self.weights, self.bias)


def lltm() -> Iterator[Row]:
    torch.compiler.reset()
    ours, plain = oneop.nn.LLTM(32, 128), PlainLLTM(32, 128)
    plain.weights, plain.bias = ours.weights, ours.bias
    x, hidden, cell = (torch.randn(16, width, requires_grad=True) for width in (32, 128, 128))
    modules: dict[str, Any] = {
        "oneop": ours,
        "plain": plain,
        "plain compiled": torch.compile(plain),
    }
    calls = {name: functools.partial(module, x, (hidden, cell)) for name, module in modules.items()}
    leaves, upstream = [x, hidden, cell, *ours.parameters()], [torch.randn(16, 128)] * 2
    steps = {
        name: functools.partial(gradients, call, leaves, upstream) for name, call in calls.items()
    }
    torch.testing.assert_close(calls["oneop"](), calls["plain"]())
    torch.testing.assert_close(steps["oneop"](), steps["plain"](), atol=1e-4, rtol=1e-4)

    def gates() -> Tensor:  # which both sides leave to PyTorch
        return torch.nn.functional.linear(torch.cat([hidden, x], 1), ours.weights, ours.bias)

    with torch.no_grad():
        row = race("LLTM forward", calls.pop("oneop"), dict(calls), beside={"gates alone": gates})
    yield row
    shared = [x, hidden, *ours.parameters()]
    alone = functools.partial(gradients, gates, shared, torch.randn(16, 384))
    work, peaks = "LLTM forward + backward", _peaks(steps)
    yield race(work, steps.pop("oneop"), dict(steps), 3, peaks, beside={"gates alone": alone})
