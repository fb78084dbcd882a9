"""The gallery, beside functions of PyTorch and torchvision that owe nothing to its references."""

import random
import re

import derivatives
import pytest
import torch
import torchvision
from gpu_code import kernels_over_budget
from places import ROOT, built
from support import FLOATS, cli, run, uses_check
from torch.nn import functional

import oneop

GALLERY = ROOT / "examples" / "gallery"


def causal_conv(size):
    channels, steps, taps = size(70), size(150), size(6)

    def oracle(x, weight, bias):
        whole = functional.conv1d(x, weight[:, None], bias, padding=taps - 1, groups=channels)
        return functional.silu(whole[..., :steps])

    shapes = (size(3), channels, steps), (channels, taps), (channels,)
    return list(map(torch.randn, shapes)), [], oracle


def roi_align(size):
    image, count, bins, samples = (
        torch.randn(2, size(150), size(40), size(40)),
        size(20),
        size(7),
        size(3),
    )
    corners = (torch.randint(-9, 90, (count, 2, 2)) * 1.0).sort(1).values.flatten(1)
    boxes = torch.cat([torch.randint(2, (count, 1)), corners], 1)
    scale = 0.4375 + 2**-10  # no sample lies on the limit of the image

    def oracle(image, boxes):
        return torchvision.ops.roi_align(image, boxes, bins, scale, samples, aligned=True)

    return [image, boxes], [bins, scale, samples], oracle


def gated_recurrence(size):
    batch, steps, channels = size(3), size(60), size(100)

    def oracle(x, gate, state):
        """Each state is a weighted sum of the first one and of the inputs so far."""
        decay = functional.logsigmoid(gate).cumsum(1)
        terms = (torch.sigmoid(-gate) * x * (-decay).exp()).cumsum(1)
        return decay.exp() * (state[:, None] + terms)

    shapes = (batch, steps, channels), (batch, steps, channels), (batch, channels)
    return list(map(torch.randn, shapes)), [], oracle


def nearest_point(size):
    """Whole coordinates make ties, which go to the first point."""
    clouds = size(3)
    inputs = [torch.randint(-4, 5, (clouds, size(200), 3)).float() for _ in "ab"]
    return inputs, [], lambda a, b: (a[:, :, None] - b[:, None]).square().sum(3).min(2)


def cross_entropy(size):
    count, classes = size(20), size(30000)

    def oracle(logits, target):
        counted = torch.where((target >= 0) & (target < classes), target, -100)
        return functional.cross_entropy(logits, counted, reduction="none")

    target = torch.randint(-1 - classes // 9, classes + 1, (count,))
    return [torch.randn(count, classes) * 9, target], [], oracle


def upfirdn(size):
    up, down, before, after = size(3), size(3), size(6) - 2, size(5) - 1
    x, taps = torch.randn(2, size(3), size(9) + 5, size(150) + 5), torch.randn(size(5), size(5))

    def oracle(x, taps):
        spread = torch.kron(x.contiguous(), functional.pad(x.new_ones(1, 1), (0, up - 1) * 2))
        padded = functional.pad(spread, (before, after) * 2).flatten(0, 1)[:, None]
        return (
            functional.conv2d(padded, taps[None, None], stride=down)
            .squeeze(1)
            .unflatten(0, (2, -1))
        )

    return [x, taps], [up, down, before, after], oracle


PROBLEMS = [causal_conv, roi_align, gated_recurrence, nearest_point, cross_entropy, upfirdn]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("problem", PROBLEMS)
def test_random_shapes_and_layouts(problem, dtype, threads):
    function, generator = getattr(oneop.load(built("gallery")), problem.__name__), random.Random(0)
    for _ in range(12):
        inputs, attributes, oracle = problem(lambda most: round(most ** generator.random()))
        inputs = [x.to(dtype) if x.is_floating_point() else x for x in inputs]
        expected = oracle(*(x.double() if x.is_floating_point() else x for x in inputs))
        threads(1)
        found = function(*inputs, *attributes)
        threads(3)
        turned = function(
            *(x.transpose(0, -1).contiguous().transpose(0, -1) for x in inputs), *attributes
        )
        results = found, turned, expected
        for got, again, exact in zip(
            *(y if isinstance(y, tuple) else (y,) for y in results), strict=True
        ):
            assert torch.equal(got, again)
            unit = torch.finfo(dtype).eps * (1 if dtype.itemsize == 2 else 200)
            limit = unit * max(exact.abs().max().item(), 1) if got.is_floating_point() else 0
            torch.testing.assert_close(got.double(), exact.double(), atol=limit, rtol=0)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("problem", PROBLEMS)
def test_derived_gradients(problem, dtype, threads):
    """torchvision gives its boxes none, so `oneop check` judges those."""
    function, generator = getattr(oneop.load(built("gallery")), problem.__name__), random.Random(1)
    wanted = [0] if problem is roi_align else None
    for _ in range(8):
        inputs, attributes, oracle = problem(lambda most: round(most ** generator.random()))
        inputs = [x.to(dtype) if x.is_floating_point() else x for x in inputs]

        def ours(*tensors, attributes=attributes):
            return function(*tensors, *attributes)

        def exact(*tensors, oracle=oracle):
            found = oracle(*(x.double() if x.is_floating_point() else x for x in tensors))
            return (found if isinstance(found, torch.Tensor) else found[0]).to(dtype)

        threads(1)
        with torch.profiler.profile() as profile:
            found = derivatives.gradients(ours, inputs, wanted)
        assert f"gallery::{problem.__name__}_backward" in {event.name for event in profile.events()}
        unit = torch.finfo(dtype).eps * (1 if dtype.itemsize == 2 else 2000)
        derivatives.assert_agree(found, derivatives.gradients(exact, inputs, wanted), unit)
        threads(3)
        turned = [x.transpose(0, -1).contiguous().transpose(0, -1) for x in inputs]
        assert all(map(torch.equal, found, derivatives.gradients(ours, turned, wanted)))


@uses_check
def test_every_column_of_the_check(check):
    assert check(built("gallery")).count("eager") == len(list(GALLERY.glob("*.cc")))


@uses_check
def test_the_two_operators_beside_it(cells):
    order = [(name, "eager") for name in ("local_correlation", "three_interpolate")]
    assert [cell.status for cell in cells(built("more_loops"), order)] == ["passed"] * 2


def test_the_gpu_code_keeps_to_registers(cuobjdump, tmp_path):
    """One source for them all, so that nvcc reads the toolkit once."""
    folder = tmp_path / "together"
    folder.mkdir()
    sources = sorted(GALLERY.glob("*.cc"))
    (folder / "all.cc").write_text("".join(source.read_text() for source in sources))
    # The CPU's vector code would take most of the time.
    (folder / "pyproject.toml").write_text(
        '[tool.oneop]\ncompile_flags = ["-DONEOP_PLAIN_LOOPS"]\n'
    )
    environment = {"ONEOP_NO_CUDA": "", "ONEOP_CUDA_ARCHITECTURES": "90-real"}
    library = cli("build", folder, env=environment).stdout.strip()
    usage = run(cuobjdump, "--dump-resource-usage", library).stdout
    kernels = re.findall(r"PerCoordinates.*\s+REG:(\d+) STACK:(\d+) SHARED:\d+ LOCAL:(\d+)", usage)
    assert len(kernels) == sum(" at(" in source.read_text() for source in sources) * len(FLOATS)
    assert {(stack, local) for _, stack, local in kernels} == {("0", "0")}
    assert "SpillRefill" not in run(cuobjdump, "--dump-elf", library).stdout
    over, held = kernels_over_budget(cuobjdump, library)
    assert over == {}
    assert held > 50
