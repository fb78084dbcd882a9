"""`oneop verify` catches each vendor's traps, and `oneop view` serves on loopback."""

import contextlib
import subprocess
import sys
import urllib.request

import onnx
import onnx.parser
import onnxruntime
import pytest
import torch
from places import STORED
from support import cli, run_onnx

import oneop


def model(body, inputs="float[1,1,4,4] x", opsets='"": 18', ir=8, functions=""):
    return onnx.parser.parse_model(
        f"<ir_version: {ir}, opset_import: [{opsets}]> g ({inputs}) "
        f"=> (float[a,b,c,d] y) {{ {body} }} {functions}"
    )


OURS = {"opsets": '"": 18, "oneop": 1'}
GRID = "float[1,1,4,4] x, float[1,4,4,2] grid"
FUNCTION = '<domain: "oneop", opset_import: ["": 18]%s> NCReLU (a) => (b) { b = Relu(a) }'
NODE = "y = oneop.NCReLU(x)"
TRAPS = [
    (
        "onnxruntime",
        model("y = oneop.NCReLU<dims = 1>(x)", **OURS),
        "misread: NCReLU ignores the attribute 'dims'",
    ),
    (
        "onnxruntime",
        model("y = oneop.NCReLU<dim = 9>(x)", **OURS),
        "refused: NCReLU: oneop::ncrelu: dim: expected",
    ),
    ("onnxruntime", model(NODE), "refused: the domain 'oneop' is not imported"),
    ("onnxruntime", model("y = oneop.Later(x)", **OURS), "refused: this build of 'oneop' is older"),
    (
        "onnxruntime",
        model(
            NODE,
            ir=10,
            functions=FUNCTION % ', overload: "a"' + FUNCTION % ', overload: "b"',
            **OURS,
        ),
        "misread: 2 functions NCReLU differ only by overload",
    ),
    (
        "onnxruntime",
        model(NODE, functions=FUNCTION % "", **OURS),
        "warning: a loaded library's kernel replaces the function",
    ),
    (
        "tensorrt",
        model('y = GridSample<mode = "linear">(x, grid)', GRID, '"": 20'),
        "misread: GridSample's mode 'linear' would become nearest",
    ),
    (
        "tensorrt",
        model("g = MatMul(grid, m)\ny = GridSample(x, g)", f"{GRID}, float[2,2] m"),
        "warning: GridSample's positions come from a matrix product",
    ),
    (
        "tensorrt",
        model("y = GridSample(x, grid)", "float[1,1,2,2,2] x, float[1,2,2,2,3] grid", '"": 20'),
        "refused: GridSample takes only rank 4",
    ),
    ("tensorrt", model("y = DFT(x)"), "warning: only newer parsers take DFT"),
    ("tensorrt", model("y = Det(x)"), "refused: Det is not supported"),
    (
        "tensorrt",
        model("t = Transpose(x)\ny = Cast<to = 1>(t)", "uint8[1,1,4,4] x"),
        "refused: Transpose reads uint8",
    ),
    (
        "tensorrt",
        model("t = Clip(x, low)\ny = Cast<to = 1>(t)", "int32[1,1,4,4] x, int32 low"),
        "refused: Clip is for floating point",
    ),
    (
        "tensorrt",
        model("y = Cast<to = 1>(x)", "double[1,1,4,4] x"),
        "warning: float64 would be computed as float32",
    ),
    ("tensorrt", model(NODE, **OURS), "refused: NCReLU has no plugin_namespace"),
    (
        "tensorrt",
        model("y = oneop.WarpAffine(x, m)", "uint8[1,1,4,4] x, float[2,3] m", **OURS),
        "refused: the plugin WarpAffine has a uint8 tensor",
    ),
    (
        "tensorrt",
        model("y = oneop.NCReLU<dim = 4294967297>(x)", **OURS),
        "misread: NCReLU's dim would be narrowed",
    ),
    (
        "tensorrt",
        model("y = mine.Relu(x)", opsets='"": 18, "mine": 1'),
        "misread: the standard Relu would run",
    ),
    (
        "tensorrt",
        model(NODE, functions=FUNCTION % "", **OURS),
        "misread: the function NCReLU or the plugin would run",
    ),
    ("ascend", model("y = Relu(x)", opsets='"": 20'), "refused: opset 20 is outside 11 to 18"),
    ("ascend", model("y = Relu(x)", ir=10), "warning: IR version 10"),
    ("ascend", model("y = Relu(x)", **OURS), "refused: with several opset imports"),
    (
        "ascend",
        model(NODE, functions=FUNCTION % "", **OURS),
        "refused: atc does not read model-local functions",
    ),
    ("ascend", model("y = GridSample(x, grid)", GRID), "misread: GridSample's absent mode"),
    (
        "ascend",
        model("y = GridSample(x, grid)", "float[1,1,4,4] x, float16[1,4,4,2] grid"),
        "refused: GridSample's image and grid differ",
    ),
    ("ascend", model("y = Clip(x)"), "refused: Clip has neither bound"),
    ("ascend", model("y = DFT(x)"), "warning: DFT is not known to be registered"),
    (
        "ascend",
        model("y = mine.Op<b = 0.1234567>(x)", opsets='"": 18, "mine": 1'),
        "misread: Op's b would keep six digits",
    ),
]


@pytest.mark.parametrize(
    ("target", "proto", "finding"), TRAPS, ids=[f"{case[0]} {case[2]}" for case in TRAPS]
)
def test_traps(target, proto, finding, tmp_path):
    onnx.save(proto, tmp_path / "bad.onnx")
    report = oneop.onnx.verify(tmp_path / "bad.onnx", target)
    assert any(str(each).startswith(finding) for each in report.findings), report
    assert not report.passed or finding.startswith("warning")


WARP = "float[1,1,4,4] x, float[3,3] m"
PASSED_ON = """<domain: "local", opset_import: ["oneop": 1]>
Warp <size> (a, b) => (r) { r = oneop.WarpPerspective<size: ints = @size>(a, b) }"""
LOADS = {
    "y = oneop.WarpPerspective(x, m)": True,
    "y = local.Warp<size = [2, 2]>(x, m)": True,
    "y = oneop.WarpPerspective<border_value = [1]>(x, m)": False,
    "y = oneop.WarpPerspective<inverse = 1.0>(x, m)": False,
    "y = WarpPerspective(x, m)": False,
    "y = oneop.WarpPerspective(x, m, m)": False,
    "y, z = oneop.WarpPerspective(x, m)": False,
    "y = Relu(missing)": False,
}


@pytest.mark.parametrize("body", LOADS)
def test_passing_means_that_onnx_runtime_loads_it(body, tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(model(body, WARP, '"": 18, "oneop": 1, "local": 1', functions=PASSED_ON), path)
    loads = False
    with contextlib.suppress(Exception):
        loads = bool(oneop.onnx.session(path))
    assert oneop.onnx.verify(path).passed == loads == LOADS[body]


@pytest.mark.parametrize("target", ["onnxruntime", "tensorrt", "ascend"])
@pytest.mark.parametrize("name", [b"NCReLU", b"dim"])
def test_a_name_that_is_not_utf_8(name, target, tmp_path):
    content = model("y = oneop.NCReLU<dim = 1>(x)", **OURS).SerializeToString()
    (tmp_path / "model.onnx").write_bytes(content.replace(name, name[:-1] + b"\xff"))
    assert not oneop.onnx.verify(tmp_path / "model.onnx", target).passed


def test_a_matrix_cast_to_half_precision_and_back(tmp_path):
    body = "h = Cast<to = 10>(m) f = Cast<to = 1>(h) y = oneop.WarpPerspective(x, f)"
    onnx.save(model(body, WARP, **OURS), tmp_path / "model.onnx")
    (finding,) = oneop.onnx.verify(tmp_path / "model.onnx").findings
    assert str(finding).startswith("warning: WarpPerspective's matrix passes through float16")


def test_a_session_refuses_a_misspelt_attribute():
    proto = model("y = oneop.NCReLU<dims = 2>(x)", **OURS)
    with pytest.raises(oneop.ArgumentError, match="oneop::ncrelu: there is no attribute 'dims'"):
        oneop.onnx.session(proto.SerializeToString())


def test_a_session_takes_options_that_have_the_library_already():
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(oneop.library_path())
    for _ in range(2):
        session = oneop.onnx.session(model(NODE, **OURS).SerializeToString(), options)
        assert run_onnx(session, -torch.ones(1, 1, 4, 4))[0].sum() == -16


def test_the_command_for_trtexec(tmp_path):
    onnx.save(model(NODE, "float[n,3,h,4] x", **OURS), tmp_path / "m.onnx")
    assert oneop.onnx.verify(tmp_path / "m.onnx", "tensorrt").command.split()[2:-1] == [
        "--stronglyTyped",
        "--dynamicPlugins=build/liboneop.so",
        "--minShapes=x:1x3x32x4",
        "--optShapes=x:4x3x256x4",
        "--maxShapes=x:16x3x1024x4",
    ]


def test_the_command(tmp_path):
    stored = STORED / "0.1.0" / "everything.onnx"
    assert "needs the library 'oneop', version 1, for LLTMCell" in cli("verify", stored).stdout
    assert cli("verify", stored, "--target", "tensorrt", check=False).returncode == 1
    onnx.save(model("y = Relu(x)", "float[n,3,4,4] x"), tmp_path / "a b.onnx")
    command = cli("verify", "a b.onnx", "--target", "ascend", cwd=tmp_path).stdout.splitlines()[-1]
    assert command.startswith(
        "atc --framework=5 '--model=a b.onnx' --output=model "
        "--input_shape=x:-1,3,4,4 --precision_mode_v2=origin"
    )


def test_view():
    path = STORED / "0.1.0" / "everything.onnx"
    with subprocess.Popen(
        [sys.executable, "-m", "oneop", "view", path, "--no-browser"],
        stdout=subprocess.PIPE,
        text=True,
    ) as server:
        try:
            address = next(line for line in server.stdout if "Ctrl-C" in line).split()[0]
            assert address.startswith("http://127.0.0.1:")
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert (
                direct.open(f"{address}/data/{path.name}", timeout=30).read() == path.read_bytes()
            )
        finally:
            server.kill()
