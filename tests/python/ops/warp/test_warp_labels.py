"""Label masks and int16, which the warps copy or round without loss."""

import numpy as np
import oracle
import pytest
import torch
from support import Call, noise, python, reference, run_onnx, same_bits

import oneop
from oneop.ops import warp_affine, warp_perspective

LABELS = ("bool", "int8", "int16", "int32", "uint32", "int64")


def labels(dtype, shape):
    """Every bit is random, so some read as NaN, and most would not survive a float."""
    rng = np.random.default_rng(0)
    if dtype == "bool":
        return rng.random(shape) < 0.5
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("dtype", LABELS)
def test_labels_are_copied_exactly(dtype, layout, device):
    mask, rng = labels(dtype, (2, 30, 41)), np.random.default_rng(1)
    fill = {"bool": [1, 0], "uint32": [2**24 - 1, 7], "int64": [-(2**24) + 1, 7]}.get(
        dtype, [-1, 7]
    )
    axes = (0, 1, 2) if layout == "nchw" else (1, 2, 0)
    image = torch.from_numpy(mask.transpose(axes).copy()).to(device)
    for border in oracle.BORDERS:
        matrix = oracle.random_matrix(rng, (30, 41), (25, 37))
        # The oracle warps each pixel's number, and the labels are looked up by that.
        numbers = oracle.warp(
            np.arange(30 * 41).reshape(1, 30, 41), matrix, (25, 37), "nearest", border, -1
        )
        expected = np.c_[mask.reshape(2, -1), np.array(fill, dtype)][:, numbers[0].astype(int)]
        sure = ~oracle.near_ties(matrix, (25, 37))
        inputs = image, torch.from_numpy(matrix).to(device)
        options = {"size": (25, 37), "interpolation": "nearest", "border": border, "layout": layout}
        options["border_value"] = list(map(float, fill))
        for got in (
            warp_perspective(*inputs, **options),
            reference("warp_perspective", *inputs, **options),
        ):
            array = got.cpu().numpy().transpose(np.argsort(axes))
            assert array.dtype == mask.dtype
            np.testing.assert_array_equal(array[:, sure], expected[:, sure])


@pytest.mark.parametrize("dtype", ["bool", "int32", "uint32", "int64"])
def test_labels_in_numpy_and_onnx_runtime(dtype, tmp_path):
    mask, flip = labels(dtype, (9, 20)), np.float32([[-1, 0, 19], [0, 1, 0]])
    assert np.array_equal(
        oneop.numpy.warp_affine(mask[:, ::-1], flip, interpolation="nearest"), mask
    )
    inputs = torch.from_numpy(mask), torch.from_numpy(flip)
    oneop.onnx.export(Call(warp_affine, interpolation="nearest"), inputs, tmp_path / "m.onnx")
    assert same_bits(
        run_onnx(tmp_path / "m.onnx", *inputs)[0], torch.from_numpy(mask[:, ::-1].copy())
    )


@pytest.mark.parametrize("interpolation", ["linear", "cubic"])
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_int16_is_weighed_with_its_sign(interpolation, layout, device):
    image = labels("int16", (3, 30, 41))
    matrix = np.array([[1, 0, 2.25], [0, 1, -1.5], [0, 0, 1]])  # no position is rounded
    expected = oracle.warp(image, matrix, (30, 41), interpolation, border_value=-1000)
    tensor = torch.from_numpy(image).to(device)
    tensor = tensor if layout == "nchw" else tensor.permute(1, 2, 0).contiguous()
    got = warp_perspective(
        tensor, torch.tensor(matrix), None, interpolation, border_value=-1000, layout=layout
    )
    got = got if layout == "nchw" else got.permute(2, 0, 1)
    np.testing.assert_allclose(got.cpu(), expected.clip(-32768, 32767), atol=0.52)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("bool", 2),
        ("int8", 128),
        ("int16", 0.5),
        ("uint32", -1),
        ("int32", 16909061),
        ("int64", np.nan),
    ],
)
def test_a_border_that_is_no_label_is_refused(dtype, value):
    with pytest.raises(
        oneop.ArgumentError, match=f"border_value: expected a whole number .* for {dtype}"
    ):
        oneop.numpy.warp_affine(
            labels(dtype, (3, 3)), np.eye(2, 3), None, "nearest", border_value=value
        )


def test_labels_are_not_blended():
    with pytest.raises(
        oneop.ArgumentError, match="interpolation: expected 'nearest' for an image of int64"
    ):
        warp_affine(torch.zeros(3, 3, dtype=torch.int64), torch.eye(2, 3))


def test_other_names_for_interpolations():
    image, matrix = noise((9, 9)), torch.tensor([[0.9, 0.1, 0.3], [0, 1.1, 0.2]])
    for name in ("linear", "cubic"):
        assert same_bits(*(warp_affine(image, matrix, None, each) for each in (name, f"bi{name}")))


def test_a_photo_in_the_other_layout_warns_once():
    complaints = python("""
        import sys, numpy, oneop.numpy
        for shape in ((3, 48, 64), (256, 3, 3), (48, 64, 3), (48, 64, 3)):
            print(shape, file=sys.stderr, flush=True)
            oneop.numpy.warp_affine(numpy.zeros(shape, "u1"), numpy.eye(2, 3))
    """).stderr.splitlines()
    assert [i for i, line in enumerate(complaints) if "warning" in line] == [3]
    assert complaints[3].startswith("oneop::warp_affine")
    assert complaints[3].endswith('Did you mean layout="nhwc"?')
