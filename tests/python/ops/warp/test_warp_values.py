"""The warp's forward results: known values, a float64 model and OpenCV."""

import itertools
import math
import os
import sys

import numpy as np
import oracle
import pytest
import torch
from oracle import BORDERS, INTERPOLATIONS
from support import PIXELS, TILT, noise, reference, run, same_bits

import oneop
from oneop.ops import warp_affine, warp_perspective


def by_reference(image, matrix, size=None, border_value=0, **options):
    values = np.atleast_1d(border_value).astype(float).tolist()
    return reference("warp_perspective", image, matrix, size=size, border_value=values, **options)


@pytest.fixture(params=[warp_perspective, by_reference], ids=["kernel", "reference"])
def warp(request, device):
    return request.param


def shift(a, dtype=torch.float32):
    return torch.tensor([[1, 0, a], [0, 1, 0], [0, 0, 1]], dtype=dtype)


def row(values, dtype=torch.float32):
    return torch.tensor([list(values)]).to(dtype)


@pytest.mark.parametrize("dtype", PIXELS)
def test_far_columns_are_exact(warp, dtype):
    image = (torch.arange(40000) % 251).expand(2, -1).to(dtype)
    assert same_bits(
        warp(image, shift(39000), (2, 40), inverse=True).cpu(), image[:, 39000:39040].cpu()
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_every_half_is_read_as_it_is(dtype, device):
    image = torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype).view(1, 1, 256, 256)
    index = torch.zeros(1, dtype=torch.int64)
    crop = oneop.ops.warp_crops(image, torch.eye(3)[None], index, (256, 256), "nearest")
    torch.testing.assert_close(crop, image.float(), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("scale", [3, 5, 7, 11, 13])
def test_a_position_on_the_first_pixel_never_touches_the_border(scale, device):
    matrix = torch.diag(torch.tensor([scale, scale, 1.0]))
    for size in itertools.product((32, 45, 100), (37, 100, 300)):
        result = warp_perspective(torch.ones(128, 128), matrix, size, border_value=math.nan)
        assert not result.isnan().any(), size


def test_sizes_of_one(warp):
    assert warp(torch.arange(16.0).view(4, 4), torch.eye(3), (1, 4)).tolist() == [[0, 1, 2, 3]]
    assert warp(row([5]), torch.eye(3), (2, 2)).tolist() == [[5, 0], [0, 0]]


def test_border_value_reaches_every_channel(warp):
    image = noise((10, 4, 4), torch.uint8)
    assert (warp(image, shift(50), inverse=True, border_value=114) == 114).all()


def test_border_value_rounds_and_saturates(warp):
    values = [-3, 2.5, 3.5, 300, math.nan]
    result = warp(noise((5, 1, 1), torch.uint8), shift(50), border_value=values)
    assert result.flatten().tolist() == [0, 2, 4, 255, 0]


@pytest.mark.parametrize(
    ("channels", "interpolation"), [(6, "cubic"), (129, "linear"), (1025, "linear")]
)
@pytest.mark.parametrize("order", [torch.contiguous_format, torch.channels_last])
def test_each_channel_is_as_if_alone(device, channels, interpolation, order):
    image, matrix = noise((1, channels, 13, 22)).contiguous(memory_format=order), torch.tensor(TILT)
    values = torch.rand(channels).tolist()
    together = warp_perspective(image, matrix, interpolation=interpolation, border_value=values)
    alone = [
        warp_perspective(
            plane.contiguous(), matrix, interpolation=interpolation, border_value=value
        )
        for plane, value in zip(image[0], values, strict=True)
    ]
    assert torch.equal(together[0], torch.stack(alone))
    assert together.is_contiguous(memory_format=order)


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_identity_copies_exactly(warp, interpolation):
    stripes = (torch.arange(1920) % 2).expand(4, -1).half()
    wild = torch.randn(3, 40, 300) * 10 ** torch.randint(-30, 38, (3, 40, 300)).float()
    for image, scale in itertools.product((stripes, wild), (1, -3)):
        assert torch.equal(warp(image, torch.eye(3) * scale, interpolation=interpolation), image)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_integers_round_to_even(warp, channels):
    image = torch.arange(80).to(torch.uint8)[None, :, None].repeat(12, 1, channels)
    result = warp(image, shift(2.5), (12, 70), inverse=True, layout="nhwc")
    assert (result == torch.tensor([round(x + 2.5) for x in range(70)])[:, None]).all()


def test_small_rows(warp):
    doubled = warp(row([1, 2, 3, 4]), torch.diag(torch.tensor([2.0, 2, 1])), (1, 9))
    assert doubled.tolist() == [[1, 1.5, 2, 2.5, 3, 3.5, 4, 2, 0]]
    for dtype, error in ((torch.float32, 1e-5), (torch.float64, 1e-12)):
        value = warp(row([0, 100], dtype), shift(0.3, dtype), (1, 1), inverse=True)
        assert value.item() == pytest.approx(30, abs=error)
    ties = warp(row(range(12)), shift(0.5), inverse=True, interpolation="nearest")
    assert ties.tolist() == [[0, 2, 2, 4, 4, 6, 6, 8, 8, 10, 10, 0]]
    assert warp(torch.ones(2, 2), shift(-0.5), (1, 3), inverse=True).tolist() == [[0.5, 1, 0.5]]


@pytest.mark.parametrize(
    ("border", "left"),
    list(zip(BORDERS, [[9, 9, 9], [1, 1, 1], [3, 2, 1], [4, 3, 2], [2, 3, 4]], strict=True)),
)
def test_borders(warp, border, left):
    result = warp(row([1, 2, 3, 4]), shift(-3), (1, 3), border=border, border_value=9, inverse=True)
    assert result.tolist() == [left]


def test_horizon(warp):
    matrix = torch.tensor([[1.0, -1, 2], [0, -1, 1], [0, -1, 3]])
    result = warp(torch.arange(10.0, 26).view(4, 4), matrix, (9, 2), inverse=True, border_value=99)
    assert result[:, 0].tolist() == pytest.approx([12, 10.5, 99, 99, 24, 19.5, 18, 17.25, 16.8])


def test_distant_positions(warp):
    image = torch.arange(1.0, 17).view(4, 4)
    assert warp(image, shift(3e9), border="replicate", inverse=True)[0].tolist() == [4] * 4
    for border, distance in itertools.product(BORDERS, (3e9 + 0.25, -7e14 - 1)):
        matrix = shift(distance, torch.float64)
        expected = oracle.warp(image[None].cpu(), matrix.cpu(), (4, 4), border=border, inverse=True)
        np.testing.assert_allclose(
            warp(image, matrix, border=border, inverse=True).cpu(), expected[0]
        )


def test_positions_beyond_64_bits_and_extreme_scales(device):
    image = row([1, 2, 3, 4, 5, 6, 7])
    far = warp_perspective(
        image, shift(2.0**200, torch.float64), (1, 1), border="wrap", inverse=True
    )
    assert far.item() == 1 + 2**200 % 7
    for scale in (1e-300, -1e300):
        assert torch.equal(
            warp_perspective(image, torch.eye(3, dtype=torch.float64) * scale), image
        )


@pytest.mark.parametrize("border", BORDERS)
def test_bad_matrices_give_the_border_value(warp, border):
    image = noise((1, 2, 4, 4))
    singular = torch.tensor([[1.0, 2, 0], [2, 4, 0], [0, 0, 1]])
    matrices = torch.stack(
        [torch.eye(3), singular, shift(math.nan), shift(math.inf), torch.zeros(3, 3)]
    )
    result = warp(image, matrices, border=border, border_value=7)
    assert torch.equal(result[0], image[0])
    assert (result[1:] == 7).all()
    assert (warp(image, matrices[2:], border=border, border_value=7, inverse=True) == 7).all()


def test_a_nan_border_stays_outside(warp):
    result = warp(noise((3, 30, 40)), shift(0.5), (29, 39), border_value=math.nan, inverse=True)
    assert result.isfinite().all()


@pytest.mark.parametrize(
    ("shape", "size", "expected"),
    [
        ((0, 3, 4, 4), None, (0, 3, 4, 4)),
        ((2, 0, 4, 4), None, (2, 0, 4, 4)),
        ((3, 4, 4), (0, 4), (3, 0, 4)),
    ],
)
def test_empty_outputs(warp, shape, size, expected):
    assert warp(noise(shape), torch.eye(3), size).shape == expected


@pytest.mark.parametrize("border", BORDERS)
def test_an_empty_image_is_all_border(warp, border):
    assert (warp(noise((2, 0, 5)), torch.eye(3), (2, 3), border=border, border_value=4) == 4).all()


def test_batches_broadcast(warp):
    image, matrices = noise((3, 9, 8)), torch.stack([shift(1), shift(2)])
    expected = torch.stack([warp(image, mapping) for mapping in matrices])
    assert torch.equal(warp(image[None], matrices), expected)
    assert torch.equal(warp(image, matrices), expected)
    many = noise((70_000, 1, 2, 3))
    assert torch.equal(warp(many, shift(1))[..., 1:], many[..., :2])


def test_affine_is_perspective_with_a_fixed_row(device):
    image, matrix = noise((2, 3, 40, 50)), torch.tensor([TILT[0], TILT[1], [0, 0, 1]])
    assert torch.equal(warp_affine(image, matrix[:2]), warp_perspective(image, matrix))


def test_large_images_keep_their_accuracy(device):
    image = noise((1, 40, 30_000))
    matrix = np.array([[1.01, 0.02, 0.3], [1e-4, 0.97, 0.2], [2e-6, 1e-5, 1]])
    expected = oracle.warp(image.cpu(), matrix, (40, 30_000))
    np.testing.assert_allclose(warp_perspective(image, matrix).cpu(), expected, atol=2e-3)


def sweep(interpolation, border, dtypes):
    rng = np.random.default_rng([INTERPOLATIONS.index(interpolation), BORDERS.index(border)])
    for dtype, channels in itertools.product(dtypes, (1, 2, 3, 4, 17)):
        source, size = (tuple(rng.integers(1, (70, 300)).tolist()) for _ in range(2))
        value = rng.integers(0, 2 if dtype.is_floating_point else 256, channels).tolist()
        options = {"interpolation": interpolation, "border": border, "border_value": value}
        yield (
            noise((channels, *source), dtype),
            oracle.random_matrix(rng, source, size),
            size,
            options,
        )


def largest_error(got, expected, matrix, size, interpolation):
    errors = np.abs(got.cpu().double().numpy() - expected)
    return np.where((interpolation == "nearest") & oracle.near_ties(matrix, size), 0, errors).max()


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_sweep_against_the_model(device, interpolation, border):
    limits = dict(zip(PIXELS, (1, 0.5 + 65535 * 2e-3, 2e-3, 6e-3, 2e-3, 1e-9), strict=True))
    for image, matrix, size, options in sweep(interpolation, border, PIXELS):
        expected = oracle.warp(image.cpu().double(), matrix, size, **options)
        if not image.is_floating_point():
            expected = expected.clip(0, torch.iinfo(image.dtype).max)
        planar = warp_perspective(image, matrix, size, **options)
        assert largest_error(planar, expected, matrix, size, interpolation) <= limits[image.dtype]

        # No layout changes a bit.
        interleaved = image.permute(1, 2, 0).contiguous()
        sliced = torch.zeros((*image.shape, 2), dtype=image.dtype)[..., 1].copy_(image)
        others = [
            warp_perspective(picture, matrix, size, **options)
            for picture in (interleaved.permute(2, 0, 1), sliced)
        ]
        for picture in (interleaved, image.permute(1, 2, 0)):
            others.append(
                warp_perspective(picture, matrix, size, layout="nhwc", **options).permute(2, 0, 1)
            )
        assert all(same_bits(other.cpu(), planar.cpu()) for other in others)


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_sweep_against_opencv(interpolation, border):
    cv2 = pytest.importorskip("cv2")
    assert cv2.__version__.startswith("5.")
    flags = {
        "flags": getattr(cv2, f"INTER_{interpolation.upper()}"),
        "borderMode": getattr(cv2, f"BORDER_{border.upper()}"),
    }
    for image, matrix, size, options in sweep(interpolation, border, (torch.uint8, torch.float32)):
        expected = [
            cv2.warpPerspective(plane.numpy(), matrix, size[::-1], borderValue=value, **flags)
            for plane, value in zip(image, options["border_value"], strict=True)
        ]
        got = warp_perspective(image, matrix, size, **options)
        if interpolation == "cubic" and border not in ("constant", "replicate"):
            # OpenCV's cubic folds only once. The model's sweep covers greater distances.
            u, v = oracle.positions(matrix, size)
            height, width = image.shape[1:]
            near = (abs(u - width / 2) < 1.5 * width - 4) & (abs(v - height / 2) < 1.5 * height - 4)
            expected = np.where(near, expected, got)
        error = largest_error(got, expected, matrix, size, interpolation)
        assert error <= (1 if image.dtype == torch.uint8 else 2e-3)


def test_thread_count_changes_no_bit(threads):
    image, results = noise((2, 3, 300, 400)), []
    for count in (1, 2, 5):
        threads(count)
        results.append(warp_perspective(image, torch.tensor(TILT), interpolation="cubic"))
    assert all(same_bits(output, results[0]) for output in results)


INSTRUCTION_SETS = ["baseline", "avx2", "avx512"]
CHOSEN = oneop.load(oneop.library_path())._file.instruction_set


def test_the_instruction_set_is_the_one_asked_for():
    with open("/proc/cpuinfo") as file:  # noqa: PTH123
        flags = file.read().split()
    best = "avx512" if "avx512bw" in flags else "avx2" if "avx2" in flags else "baseline"
    assert os.environ.get("ONEOP_ISA", best) == CHOSEN


@pytest.mark.parametrize("name", INSTRUCTION_SETS[: INSTRUCTION_SETS.index(CHOSEN)])
def test_on_a_narrower_instruction_set(name):
    selection = "not narrower and not reference and not cuda"
    run(
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-x",
        __file__,
        "-k",
        selection,
        env={"ONEOP_ISA": name},
    )
