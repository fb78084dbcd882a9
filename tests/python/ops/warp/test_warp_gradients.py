"""The warp's backward kernels, against finite differences and the reference's autograd."""

import math

import numpy as np
import oracle
import pytest
import torch
from oracle import BORDERS, INTERPOLATIONS
from support import TILT, noise, reference, same_bits

from oneop.ops import warp_crops, warp_perspective


def gradients(function, inputs, upstream=None):
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    result = function(*leaves)
    return torch.autograd.grad(
        result, leaves, torch.ones_like(result) if upstream is None else upstream.to(result)
    )


@pytest.mark.parametrize("inverse", [False, True])
@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_against_finite_differences(device, interpolation, border, inverse):
    image = noise((1, 2, 4, 5), torch.float64).requires_grad_()
    matrix = (torch.tensor(TILT) + torch.randn(2, 3, 3) * 0.01).double().requires_grad_()

    def warp(*inputs):
        return warp_perspective(*inputs, (6, 7), interpolation, border, [0.3, 0.8], inverse)

    assert torch.autograd.gradcheck(warp, (image, matrix), nondet_tol=1e-12 * (device == "cuda"))


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_vectorised_kernels_against_the_reference(device, interpolation, border):
    rng = np.random.default_rng(BORDERS.index(border))
    size = (150, 270)
    for dtype, order in (
        (torch.float32, torch.contiguous_format),
        (torch.float32, torch.channels_last),
        (torch.float16, torch.contiguous_format),
    ):
        # Tall enough for several strips. Smooth, so that a position's rounding moves little.
        image = torch.nn.functional.interpolate(noise((1, 3, 30, 9)), (400, 90), mode="bicubic")
        image = image.to(dtype, memory_format=order)
        matrices = torch.tensor(
            np.stack([oracle.random_matrix(rng, (400, 90), size) for _ in range(2)])
        )
        upstream = torch.randn(2, 3, *size).to(dtype)
        for i, matrix in enumerate(matrices.cpu()):  # leave out pixels where the derivative jumps
            u, v = (
                position + 0.5 * (interpolation == "nearest")
                for position in oracle.positions(matrix, size)
            )
            upstream[
                i, :, torch.tensor((abs(u - u.round()) < 1e-3) | (abs(v - v.round()) < 1e-3))
            ] = 0
        options = {
            "size": size,
            "interpolation": interpolation,
            "border": border,
            "border_value": [0.5],
        }
        got = gradients(
            lambda *inputs, o=options: warp_perspective(*inputs, **o), (image, matrices), upstream
        )
        expected = gradients(
            lambda *inputs, o=options: reference("warp_perspective", *inputs, **o),
            (image.double(), matrices),
            upstream,
        )
        assert got[0].is_contiguous(memory_format=order)
        assert (got[0] - expected[0]).abs().max() <= 1e-3 * expected[0].abs().max()
        assert ((got[1] - expected[1]).abs() <= 2e-3 * expected[1].abs().amax(0)).all()


def test_whole_pixels_take_the_right_hand_derivative(device):
    image = torch.tensor([[0.0, 1, 10], [100, 0, 0]])
    matrix = torch.tensor([[1.0, 0, 1], [0, 1, 0], [0, 0, 1]])
    _, found = gradients(
        lambda *inputs: warp_perspective(*inputs, (1, 1), inverse=True), (image, matrix)
    )
    assert found[:2, 2].tolist() == [9, -1]


@pytest.mark.parametrize(
    "function", [warp_perspective, lambda *inputs, **o: reference("warp_perspective", *inputs, **o)]
)
@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("inverse", [False, True])
def test_bad_matrices_have_no_gradient(device, function, border, inverse):
    matrices = torch.tensor(TILT).repeat(4, 1, 1)
    matrices[1, 0, 2], matrices[2, 0, 2], matrices[3, 2] = math.nan, math.inf, 0
    found = gradients(
        lambda *inputs: function(*inputs, border=border, inverse=inverse),
        (noise((4, 2, 5, 6)), matrices),
    )
    for gradient in found:
        assert gradient[0].isfinite().all()
        assert gradient[0].any()
        assert not gradient[1:].any()


@pytest.mark.parametrize(
    ("shape", "size"),
    [((0, 3, 4, 4), None), ((2, 0, 4, 4), None), ((3, 4, 4), (0, 4)), ((1, 0, 4), (2, 2))],
)
def test_empty_tensors(device, shape, size):
    image, matrix = gradients(
        lambda *inputs: warp_perspective(*inputs, size), (noise(shape), torch.eye(3))
    )
    assert torch.equal(image, torch.zeros(shape))
    assert torch.equal(matrix, torch.zeros(3, 3))


def test_same_bits_on_every_run_and_thread_count(threads):
    inputs, upstream, runs = (
        (noise((1, 3, 600, 200)), torch.tensor(TILT)),
        torch.randn(1, 3, 600, 200),
        [],
    )
    for count in (1, 2, 2, 7):
        threads(count)
        runs.append(
            gradients(lambda *inputs: warp_perspective(*inputs, border="wrap"), inputs, upstream)
        )
    assert all(same_bits(a, b) for run in runs for a, b in zip(run, runs[0], strict=True))


def test_only_the_inputs_are_saved_and_only_wanted_gradients_are_made():
    image, matrix, saved = noise((3, 20, 20)), torch.tensor(TILT, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda tensor: saved.append(tensor.data_ptr()) or tensor, lambda tensor: tensor
    ):
        result = warp_perspective(image, matrix)
    assert saved == [image.data_ptr(), matrix.data_ptr()]
    with torch.profiler.profile(record_shapes=True) as profile:
        result.sum().backward()
    (call,) = [
        event for event in profile.events() if event.name == "oneop::warp_perspective_backward"
    ]
    assert call.concrete_inputs[-1] == 0b10
    unwanted, wanted = torch.ops.oneop.warp_perspective_backward(
        torch.ones_like(image), image, matrix, wanted=0b10
    )
    assert unwanted.shape == (0,)
    assert torch.equal(wanted, matrix.grad)


def test_a_list_may_change_between_forward_and_backward():
    image, std = torch.ones(1, 1, 2, 2, requires_grad=True), [2.0]
    crops = warp_crops(image, torch.eye(3)[None], torch.tensor([0]), [2, 2], std=std)
    std[0] = 100.0
    crops.sum().backward()
    assert (image.grad == 0.5).all()


def test_crops_of_bytes_have_a_matrix_gradient(device):
    frames, index = noise((2, 30, 40, 3), torch.uint8), torch.tensor([1, -1, 0])
    options = {"size": (9, 20), "layout": "nhwc", "std": [50.0, 60, 70], "reverse_channels": True}
    matrices, upstream = torch.tensor(TILT).repeat(3, 1, 1), torch.randn(3, 3, 9, 20)
    (got,) = gradients(
        lambda varied: warp_crops(frames, varied, index, **options), [matrices], upstream
    )
    (expected,) = gradients(
        lambda varied: reference("warp_crops", frames, varied, index, **options),
        [matrices],
        upstream,
    )
    torch.testing.assert_close(got, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(("level", "rise"), [(1e6, 1.0), (3e38, 0.0)])
def test_a_slope_does_not_depend_on_the_level(level, rise, device):
    image = (level + rise * torch.arange(16.0)).expand(3, 16, 16).contiguous()
    shift = torch.tensor([[1, 0, 2.25], [0, 1, 2.5], [0, 0, 1]])
    (found,) = gradients(
        lambda varied: warp_perspective(image, varied, (8, 8), inverse=True),
        [shift],
        torch.full((3, 8, 8), 2.3),
    )
    assert found[:2, 2].tolist() == pytest.approx([2.3 * 3 * 8 * 8 * rise, 0], rel=1e-5)
