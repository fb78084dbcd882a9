"""Builds and runs everything under examples/, and the code in the manual."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from places import ROOT, built
from support import (
    TILT,
    Call,
    cmake,
    needs_torchscript,
    noise,
    python,
    run,
    run_onnx,
    uses_check,
)

import oneop

EXAMPLES = ROOT / "examples"


def example(name, *args, **options):
    return run(sys.executable, EXAMPLES / name, *args, **options)


def numbers(text):
    return [float(word) for word in re.findall(r"\d+\.\d+(?:e[-+]\d+)?", text)]


def test_demo(tmp_path):
    output = example("straighten/straighten.py", "--out", tmp_path).stdout
    warp, whole = numbers(next(line for line in output.splitlines() if "difference" in line))
    assert warp == 0
    assert whole < 1e-5
    assert "kornia" in output
    assert sorted(file.name for file in tmp_path.iterdir()) == ["straighten.onnx", "straighten.png"]


@pytest.fixture
def photo(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES / "straighten")
    return __import__("photo")


def test_photos_as_people_have_them(photo, tmp_path):
    import cv2

    grey = np.kron([[0, 80, 160], [240, 200, 40]], np.ones((16, 16))).astype(np.uint8)
    image, exif = Image.fromarray(grey), Image.Exif()
    exif[0x0112] = 6
    for mode in ("L", "LA", "P", "RGB", "RGBA"):
        image.convert(mode).save(tmp_path / f"{mode}.png")
    image.convert("CMYK").save(tmp_path / "cmyk.jpg", quality=98)
    image.rotate(90, expand=True).save(tmp_path / "turned.jpg", quality=98, exif=exif)
    for channels in (1, 3, 4):
        deep = (
            np.dstack([grey] * min(channels, 3) + [grey * 0 + 255] * (channels == 4)).astype(
                np.uint16
            )
            * 257
        )
        cv2.imwrite(str(tmp_path / f"deep{channels}.png"), deep)
    for path in tmp_path.iterdir():
        np.testing.assert_allclose(
            photo.read(path), np.dstack([grey] * 3) / 255, atol=0.02, err_msg=path.name
        )
    Image.new("RGBA", (2, 2)).save(tmp_path / "clear.png")
    assert (photo.read(tmp_path / "clear.png") == 1).all()


@pytest.mark.parametrize("side", [10_000, 14_000])
def test_a_huge_photo_gets_one_line(photo, tmp_path, side):
    Image.new("1", (side, side)).save(tmp_path / "huge.png")
    with pytest.raises(ValueError, match=r"huge.png has over \d+ megapixels"):
        photo.read(tmp_path / "huge.png")


def test_corners_as_people_type_them(photo):
    for text in ("1,2 9,2 9,8 1,8", "(1, 2), (9, 2), (9, 8), (1, 8)", "1 2;9 2;9.0 8;1 8"):
        assert photo.parse_corners(text).tolist() == [[1, 2], [9, 2], [9, 8], [1, 8]]
    for text in (
        "1,2 9,2",
        "1,2 9,8 9,2 1,8",
        "a,b 9,2 9,8 1,8",
        ".1,.1 .9,.1 .9,.8 .1,.8",
        "1/4,0 9,2 9,8 1,8",
    ):
        with pytest.raises(ValueError, match="corners"):
            photo.parse_corners(text)


def test_alignment(tmp_path):
    start, end = numbers(
        example("align.py", "--out", tmp_path / "plot.png").stdout.split("Corner error")[1]
    )[:2]
    assert start > 10
    assert end < 0.1
    assert (tmp_path / "plot.png").exists()


def test_lltm_training(tmp_path):
    start, end, gap = numbers(
        example("train_lltm.py", "--out", tmp_path / "plot.png").stdout.split("Loss")[1]
    )[:3]
    assert end < start / 20
    assert gap < 0.01


def run_program(*command, inputs):
    values = " ".join(str(value) for tensor in inputs for value in tensor.flatten().tolist())
    return torch.tensor([float(word) for word in run(*command, input=values).stdout.split()])


@pytest.fixture
def model():
    class Model(torch.nn.Module):
        def forward(self, image, matrix):
            return oneop.ops.ncrelu(oneop.ops.warp_perspective(image, matrix, (6, 7)) - 0.5)

    return Model(), (noise((1, 3, 8, 9)), torch.tensor(TILT))


@pytest.fixture(scope="module")
def run_model():
    build = cmake(
        EXAMPLES / "libtorch",
        ROOT / "build" / "examples" / "libtorch",
        f"-DTORCH={Path(torch.__file__).parent}",
    )

    def call(library, path, inputs):
        shapes = [",".join(map(str, tensor.shape)) for tensor in inputs]
        return run_program(build / "run_model", library, path, *shapes, inputs=inputs)

    return call


@needs_torchscript
@uses_check  # to share run_model with the test that does
def test_libtorch(run_model, model, tmp_path):
    module, inputs = model
    torch.jit.script(module).save(tmp_path / "model.pt")
    torch._inductor.aoti_compile_and_package(
        torch.export.export(module, inputs), package_path=str(tmp_path / "model.pt2")
    )
    assert torch.equal(
        torch._inductor.aoti_load_package(tmp_path / "model.pt2")(*inputs), module(*inputs)
    )
    for name in ("model.pt", "model.pt2"):
        assert torch.equal(
            run_model(oneop.library_path(), tmp_path / name, inputs), module(*inputs).flatten()
        )


def test_onnxruntime_in_cpp(model, tmp_path):
    module, inputs = model
    prefix = ROOT / "build" / "examples" / "onnxruntime-sdk"
    if not prefix.exists():
        package = ("onnxruntime-cpp 1.20.1 *cpu", "include", "lib/libonnxruntime.so*")
        run(sys.executable, ROOT / "cmake" / "fetch.py", prefix, "onnxruntime", *package)
    build = cmake(EXAMPLES / "onnxruntime", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    oneop.onnx.export(module, inputs, tmp_path / "model.onnx")
    got = run_program(
        build / "run_onnx", oneop.library_path(), tmp_path / "model.onnx", inputs=inputs
    )
    assert torch.equal(got, module(*inputs).flatten())


EVERYWHERE = {"eager", "compile", "torchscript", "numpy", "jax", "onnxruntime", "openvino"}


@needs_torchscript
@uses_check
@pytest.mark.skipif(
    not list(Path("/usr/lib").glob("*/cmake/opencv*")),
    reason="needs libopencv-dev",
)
def test_opencv_warp(run_model, check, tmp_path):
    library = cmake(EXAMPLES / "opencv_warp", tmp_path / "build") / "libwarp_perspective.so"
    assert set(check(library)) == EVERYWHERE | {"gradient"}
    torch.ops.load_library(library)

    def shifted(image, warp):
        return torch.ops.my_ops.warp_perspective(image, warp) + 1

    inputs = noise((32, 32)), torch.tensor([[1.0, 0, -2], [0, 1, -3], [0, 0, 1]])
    expected = inputs[0][3:11, 2:10] + 1
    for module in (torch.jit.trace(shifted, inputs), torch.jit.script(shifted)):
        module.save(str(tmp_path / "model.pt"))
        assert torch.equal(run_model(library, tmp_path / "model.pt", inputs), expected.flatten())
    with pytest.raises(RuntimeError, match=r"my_ops::warp_perspective: OpenCV"):
        shifted(torch.ones(0, 4), inputs[1])
    oneop.load(library)
    oneop.onnx.export(Call(shifted), inputs, tmp_path / "model.onnx")
    assert torch.equal(run_onnx(tmp_path / "model.onnx", *inputs)[0], expected)


@uses_check
def test_rms_norm(check):
    assert set(check(built("rms_norm"))) == EVERYWHERE | {"gradient", "portable"}
    x, weight = torch.randn(5, 64).bfloat16(), torch.randn(64)
    expected = torch.nn.functional.rms_norm(x.float(), [64], weight, 1e-6).bfloat16()
    torch.testing.assert_close(oneop.load(built("rms_norm")).rms_norm(x, weight), expected)


@uses_check
def test_lookup(check):
    assert set(check(built("lookup"))) >= {"eager", "gradient", "jax", "onnxruntime"}
    x, table = torch.tensor([-3, -0.5, 0.25, 2, 1e30]), torch.tensor([4.0, 8, 1])
    assert oneop.load(built("lookup")).lookup(x, table).tolist() == [0, 2, 5, 1, 0]


@uses_check
def test_lower_level_kernels(check):
    assert check(built("lower_level")).count("eager") == 3


@uses_check
def test_temporal_shift(check):
    assert set(check(built("temporal_shift"))) == EVERYWHERE | {"gradient", "portable"}
    clip = torch.arange(1.0, 10).view(1, 3, 3, 1)
    shifted = oneop.load(built("temporal_shift")).temporal_shift(clip)
    assert shifted.squeeze().tolist() == [[4, 0, 3], [7, 2, 6], [0, 5, 9]]


@uses_check
def test_sign_bits(check):
    assert set(check(built("sign_bits"))) == EVERYWHERE | {"portable"}
    source = """
        import sys, numpy, oneop
        sign_bits = oneop.load(sys.argv[1], "numpy").sign_bits
        for width in (0, 1, 63, 64, 65, 1000):
            x = numpy.random.default_rng(width).normal(size=(300, width)).astype("f")
            assert numpy.array_equal(sign_bits(x), numpy.packbits(x > 0, 1, "little"))
    """
    for instruction_set in ("baseline", "avx2", "avx512"):
        python(source, built("sign_bits"), env={"ONEOP_ISA": instruction_set})


def test_the_ported_extension_agrees_with_the_original(tmp_path):
    before = shutil.copytree(EXAMPLES / "porting" / "before", tmp_path / "before")
    run(sys.executable, "setup.py", "build_ext", "--inplace", cwd=before, env={"CXXFLAGS": "-g0"})
    source = """
        import sys, torch, extension, oneop
        x, upstream = torch.randn(2, 3, 4, 5, requires_grad=True), torch.randn(2, 6, 4, 5)
        model, results = torch.nn.Identity(), []
        for model.forward in (lambda x: extension.ncrelu(x), oneop.load(sys.argv[1]).ncrelu):
            oneop.onnx.export(model, (x,), "model.onnx", dynamo=False)
            session = oneop.onnx.session("model.onnx")
            (served,) = session.run(None, {session.get_inputs()[0].name: x.detach().numpy()})
            results.append((model(x), torch.autograd.grad(model(x), x, upstream), served))
        torch.testing.assert_close(*results, rtol=0, atol=0)
    """
    python(source, built("after"), cwd=before)


@uses_check
def test_rotated_nms(check):
    assert set(check(built("rotated_nms"))) == EVERYWHERE
    # A square and the same turned by 45 degrees have an IoU of 1 / sqrt(2).
    boxes = torch.tensor([[0, 0, 2, 2, 0], [0, 0, 2, 2, torch.pi / 4], [9, 9, 2, 2, 0]])
    nms = oneop.load(built("rotated_nms")).rotated_nms
    for threshold, keep in ((0, [1, 2]), (0.70, [1, 2]), (0.71, [1, 2, 0])):
        assert nms(boxes, torch.tensor([0.1, 0.9, 0.5]), threshold).tolist() == keep


@pytest.mark.parametrize("threshold", [0, 0.3])
def test_rotated_nms_of_upright_boxes_that_are_all_turned_alike(threshold):
    centres, sides = torch.rand(1500, 2).double() * 300, torch.rand(1500, 2).double() * 30
    scores, angle = torch.rand(1500).double(), torch.tensor(0.7).double()
    corners = torch.cat([centres - sides / 2, centres + sides / 2], 1)
    turned = torch.view_as_real(torch.view_as_complex(centres) * torch.exp(1j * angle))
    boxes = torch.cat([turned, sides, angle.expand(1500, 1)], 1)
    found = oneop.load(built("rotated_nms")).rotated_nms(boxes, scores, threshold)
    assert torch.equal(found, torchvision.ops.nms(corners, scores, threshold))
