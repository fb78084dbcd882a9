"""Forward plus backward on one thread, beside other systems that derive gradients.

They are no part of `make install`:

    uv pip install halide drjit warp-lang
    python benchmarks/rivals/compare.py
"""

import os

os.environ["HL_NUM_THREADS"] = "1"

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy
import problems
import torch
import torchvision
import with_drjit
import with_halide
import with_warp
from problems import BINS, EPS, SAMPLES, Array, Step
from torch import Tensor

import oneop
from oneop._hosts.torch.timing import duration, side_by_side

ROOT = Path(__file__).parents[2]
RIVALS = {"Halide": with_halide, "Dr.Jit": with_drjit, "Warp": with_warp}


def _in_pytorch(function: Callable[..., Tensor], arrays: list[Array], trained: int) -> Step:
    *inputs, upstream = map(torch.from_numpy, arrays)
    leaves = [x.requires_grad_() for x in inputs[:trained]]
    return lambda: [x.numpy() for x in torch.autograd.grad(function(*inputs), leaves, upstream)]


def _pooling(function: Callable[..., Tensor], **options: Any) -> Callable[..., Tensor]:
    pad = torch.nn.functional.pad
    return lambda image, boxes: function(
        image[None], pad(boxes, (1, 0)), BINS, 1.0, SAMPLES, **options
    )


def _eager_recurrence(x: Tensor, gate: Tensor) -> Tensor:
    states = [torch.zeros(x.shape[1])]
    for value, kept in zip(x.unbind(), gate.sigmoid().unbind(), strict=True):
        states.append(kept * states[-1] + (1 - kept) * value)
    return torch.stack(states[1:])


def main() -> None:
    torch.set_num_threads(1)
    gallery, formulas = (
        oneop.load(ROOT / "examples/gallery"),
        oneop.load(ROOT / "benchmarks/formulas"),
    )
    # Ours, the oracle, and how many of the inputs train.
    contests: dict[str, Any] = {
        "roi_align": (
            _pooling(gallery.roi_align),
            _pooling(torchvision.ops.roi_align, aligned=True),
            1,
        ),
        "layer_norm": (
            formulas.layer_norm,
            lambda x, weight, bias: torch.layer_norm(x, weight.shape, weight, bias, EPS),
            3,
        ),
        "recurrence": (
            lambda x, gate: gallery.gated_recurrence(
                x[None], gate[None], torch.zeros(1, x.shape[1])
            ).squeeze(0),
            _eager_recurrence,
            2,
        ),
    }
    print(f"| Problem | oneop | {' | '.join(RIVALS)} |\n|---|" + "--:|" * (1 + len(RIVALS)))
    for name, (ours, oracle, trained) in contests.items():
        arrays = getattr(problems, name)()
        steps = {"oneop": _in_pytorch(ours, arrays, trained)}
        steps |= {title: getattr(module, name)(*arrays) for title, module in RIVALS.items()}
        expected = _in_pytorch(oracle, arrays, trained)()
        times, cells = side_by_side(steps, 3), []
        for title, step in steps.items():
            pairs = zip(step(), expected, strict=True)
            is_right = all(
                numpy.linalg.norm(got.ravel() - exact.ravel()) < 1e-3 * numpy.linalg.norm(exact)
                for got, exact in pairs
            )
            cells.append(duration(times[title]) + ", wrong" * (not is_right))
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
