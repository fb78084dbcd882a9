"""Deformable attention and the selective scan beside transformers' own code, on random data."""

import argparse
import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import transformers
from inference import _in_onnxruntime
from rows import HEADER, Row, gradients, peak_memory, race, threads
from torch import Tensor
from training import _peaks
from transformers.models.deformable_detr.modeling_deformable_detr import (
    MultiScaleDeformableAttention,
)
from transformers.models.mamba.modeling_mamba import mamba_selective_scan

import oneop
from oneop import ops
from oneop.transformers._rebinding import plain

HEADS, HEAD_SIZE, POINTS = 8, 32, 4


def _check(got: Sequence[Any], expected: Sequence[Any], tolerance: float = 1e-4) -> None:
    for a, b in zip(map(torch.as_tensor, got), map(torch.as_tensor, expected), strict=True):
        assert (a - b).norm() < tolerance * b.norm()


def _forward(work: str, functions: dict[str, Any], inputs: list[Tensor], note: str = "") -> Row:
    calls = {name: functools.partial(function, *inputs) for name, function in functions.items()}
    with torch.no_grad():
        for name in calls.keys() - {"oneop"}:
            _check([calls["oneop"]()], [calls[name]()])
        note = "; ".join(filter(None, [_peaks(calls), note]))
        return race(work, calls.pop("oneop"), dict(calls), 3, note)


def _both_ways(
    work: str, functions: dict[str, Any], inputs: list[Tensor], tolerance: float, note: str = ""
) -> Row:
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    upstream = torch.randn_like(functions["oneop"](*inputs))
    steps = {
        name: functools.partial(gradients, functools.partial(function, *leaves), leaves, upstream)
        for name, function in functions.items()
    }
    for name in steps.keys() - {"oneop"}:
        _check(steps["oneop"](), steps[name](), tolerance)
    note = "; ".join(filter(None, [_peaks(steps), note]))
    return race(work, steps.pop("oneop"), dict(steps), 3, note)


def _pixel_centres(side: int) -> Tensor:
    centres = (torch.arange(side) + 0.5) / side
    return torch.cartesian_prod(centres, centres).flip(1)


def attention(image_size: int = 640) -> Iterator[Row]:
    """An encoder layer's work. Each pixel is a query, and samples some pixels away from itself."""
    torch.compiler.reset()
    sides = [-(-image_size // stride) for stride in (8, 16, 32, 64)]
    levels = [(side, side) for side in sides]
    shapes = torch.tensor(levels)
    centres = torch.cat([_pixel_centres(side) for side in sides])
    points = (1, len(centres), HEADS, len(levels), POINTS)
    inputs = [
        torch.randn(1, len(centres), HEADS, HEAD_SIZE),
        centres[:, None, None, None] + 3 * torch.randn(*points, 2) / shapes[:, None],
        torch.randn(points).flatten(3).softmax(3).view(points),
    ]
    sampler = MultiScaleDeformableAttention()

    def ours(value: Tensor, locations: Tensor, weights: Tensor) -> Tensor:
        return ops.deformable_attention(value, shapes, locations, weights)

    def theirs(value: Tensor, locations: Tensor, weights: Tensor) -> Tensor:
        return sampler(value, shapes, levels, None, locations, weights, 64)

    functions = {"oneop": ours, "eager": theirs, "compiled": torch.compile(theirs)}
    work = f"deformable attention, {len(centres)} queries"
    yield _forward(f"{work}, forward", functions, inputs)
    # A location's gradient jumps at each pixel centre, and rounding puts a few on the other side.
    yield _both_ways(f"{work}, forward + backward", functions, inputs, 1e-2)
    kernel, graph = (_in_onnxruntime(function, *inputs) for function in (ours, theirs))
    _check(kernel(), graph())
    yield race(f"{work}, ONNX Runtime", kernel, {"GridSample graph": graph}, 3)


def detector(image_size: int = 640, slow_peers: bool = False) -> Iterator[Row]:
    """The default Deformable DETR on ResNet-50, with random weights."""
    torch.compiler.reset()
    backbone = transformers.AutoConfig.for_model("resnet", out_indices=[2, 3, 4])
    config = transformers.AutoConfig.for_model("deformable_detr", backbone_config=backbone)
    original = transformers.AutoModelForObjectDetection.from_config(config).eval()
    for name, parameter in original.named_parameters():
        if name.endswith(("sampling_offsets.weight", "attention_weights.weight")):
            torch.nn.init.normal_(parameter, std=0.02)  # or every query would sample alike
    patched = copy.deepcopy(original)
    assert oneop.transformers.patch(patched) == 12
    models = {"oneop": patched, "eager": original}
    if slow_peers:
        models["compiled"] = torch.compile(original)
    pixels = torch.randn(1, 3, image_size, image_size)
    calls = {name: functools.partial(model, pixels) for name, model in models.items()}
    with torch.no_grad():
        _check([calls["oneop"]().last_hidden_state], [calls["eager"]().last_hidden_state], 1e-3)
        work = f"Deformable DETR, {image_size}x{image_size}"
        row = race(work, calls.pop("oneop"), dict(calls), 3, "" if slow_peers else "not compiled")
    yield row


def _scan_inputs(channels: int, states: int, length: int) -> list[Tensor]:
    u, delta, z = torch.randn(3, 1, channels, length)
    b, c = torch.randn(2, 1, states, length)
    a = -torch.arange(1.0, states + 1).repeat(channels, 1)
    bias = torch.empty(channels).uniform_(-7, -2)  # steps of about 0.001 to 0.1, as Mamba's start
    return [u, delta, a, b, c, torch.randn(channels), z, bias]


def scan(channels: int = 1536, length: int = 1024, slow_peers: bool = False) -> Iterator[Row]:
    """A layer of Mamba-130M. Compiled, transformers changes its loop for an associative scan."""
    torch.compiler.reset()
    in_pytorch = plain(mamba_selective_scan)  # never mamba_ssm's kernel

    def ours(*inputs: Any) -> Tensor:
        u, delta, a, b, c, d, z, bias = inputs
        return ops.selective_scan(u, delta, a, b, c, d, z, bias, delta_softplus=True)[0]

    def theirs(*inputs: Tensor) -> Tensor:
        return in_pytorch(*inputs, delta_softplus=True, use_associative_scan=True)

    functions = {"oneop": ours, "eager": theirs, "compiled": torch.compile(theirs)}
    inputs = _scan_inputs(channels, 16, length)
    work = f"selective scan, D {channels}, N 16, L {length}"
    wider = peak_memory(functools.partial(ours, *_scan_inputs(channels, 64, length)))
    note = f"oneop with N 64 {wider:.1f}; the output is {inputs[0].nbytes / 2**20:.1f}"
    yield _forward(f"{work}, forward", functions, inputs, note)
    if not slow_peers:
        del functions["eager"]
    note = "" if slow_peers else "eager left out: its time grows with L squared"
    yield _both_ways(f"{work}, forward + backward", functions, inputs, 1e-3, note)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", choices=["attention", "detector", "scan"])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--small", action="store_true", help="only to see that it runs")
    parser.add_argument(
        "--slow-peers",
        action="store_true",
        help="also the compiled detector and the eager scan's backward, which take many minutes",
    )
    args = parser.parse_args()

    image_size, channels, length = (128, 64, 16) if args.small else (640, 1536, 1024)
    groups: dict[str, Callable[[], Iterator[Row]]] = {
        "attention": lambda: attention(image_size),
        "detector": lambda: detector(image_size, args.slow_peers),
        "scan": lambda: scan(channels, length, args.slow_peers),
    }
    print(HEADER)
    for count in args.threads:
        torch.manual_seed(0)
        with threads(count):
            for name in [args.only] if args.only else groups:
                for row in groups[name]():
                    print(row, flush=True)


if __name__ == "__main__":
    main()
