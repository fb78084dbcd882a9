"""The OpenVINO host."""

import tempfile

import numpy as np
import onnx.parser
import openvino
import pytest
import torch
from places import built
from support import TILT, Call, cli, node_model, python

import oneop
from oneop import ops

DYNAMIC = torch.export.Dim.DYNAMIC


@pytest.fixture(scope="module")
def core():
    core = openvino.Core()
    core.add_extension(oneop.openvino.extension())
    return core


def test_dynamic_shapes_and_sizes_survive_saving(core, tmp_path):
    def model(image, matrix):
        size = image.shape[2] // 2, image.shape[3]
        return ops.ncrelu(ops.warp_perspective(image * 2, matrix, size, border_value=[0.1, -1 / 3]))

    example, shapes = (
        (torch.rand(2, 2, 8, 9), torch.tensor(TILT)),
        (({0: DYNAMIC, 2: DYNAMIC}, None),),
    )
    oneop.onnx.export(
        Call(model), example, tmp_path / "m.onnx", target="openvino", dynamic_shapes=shapes
    )
    openvino.save_model(core.read_model(tmp_path / "m.onnx"), tmp_path / "m.xml")
    for name in ("m.onnx", "m.xml"):
        compiled = core.compile_model(tmp_path / name, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        for image in (torch.rand(1, 2, 30, 9), torch.rand(3, 2, 5, 9)):
            assert (
                compiled([image.numpy(), example[1].numpy()])[0] == model(image, example[1]).numpy()
            ).all()
    assert cli("verify", tmp_path / "m.onnx", "--target", "openvino").returncode == 0


class Shifting(torch.nn.Module):
    """Half precision would move these positions by whole pixels."""

    def __init__(self):
        super().__init__()
        self.convolution = torch.nn.Conv2d(1, 1, 1, bias=False)
        self.after = torch.nn.Conv2d(1, 1, 1, bias=False)
        for layer in (self.convolution, self.after):
            torch.nn.init.ones_(layer.weight)
        self.register_buffer("fixed", torch.tensor([[1, 0, -4099.0], [0, 1, 0], [0, 0, 1]]))

    def forward(self, image, given):
        image = self.convolution(image)
        matrices = self.fixed, given @ self.fixed, given + self.fixed - torch.eye(3)
        return self.after(torch.cat([ops.warp_perspective(image, m, (2, 8)) for m in matrices]))


@pytest.mark.parametrize("precision", ["bf16", "f16", "saved"])
def test_half_precision_leaves_matrices_alone(core, tmp_path, precision):
    inputs = (
        (torch.arange(8400.0) % 7).view(1, 1, 2, 4200),
        torch.tensor([[1, 0, -6.0], [0, 1, 0], [0, 0, 1]]),
    )
    path = tmp_path / "m.onnx"
    oneop.onnx.export(Shifting(), inputs, path)
    if precision == "saved":
        openvino.save_model(
            core.read_model(path), path := tmp_path / "m.xml", compress_to_fp16=True
        )
    hint = {"INFERENCE_PRECISION_HINT": "f32" if precision == "saved" else precision}
    got = core.compile_model(path, "CPU", hint)([x.numpy() for x in inputs])[0]
    np.testing.assert_array_equal(got, Shifting()(*inputs).detach())


def test_verify_gives_the_librarys_refusal(tmp_path):
    path = tmp_path / "m.onnx"
    path.write_bytes(node_model("NCReLU", [torch.ones(1, 2)], dim=5).SerializeToString())
    findings = oneop.onnx.verify(path, "openvino").findings
    assert any(
        "OpenVINO cannot" in f.problem and "dim: expected an axis" in f.problem for f in findings
    )


def test_an_authors_library_with_no_pytorch_and_what_a_saved_model_needs(grown, tmp_path):
    x = torch.ones(3)
    model = node_model("AddBytes", [x], domain="grown", text='<"a" &\n é>')
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    source = """
        import sys; sys.modules["openvino_telemetry"] = None
        import numpy, openvino, oneop
        core = openvino.Core()
        core.add_extension(oneop.openvino.extension(sys.argv[1:]))
        if sys.argv[1:]:
            openvino.save_model(core.read_model("m.onnx"), "m.xml")
        print(core.compile_model("m.xml", "CPU")(numpy.ones(3, "f"))[0][0], "torch" in sys.modules)
    """
    expected = float(1 + sum('<"a" &\n é>'.encode()))
    assert python(source, grown._file.path, cwd=tmp_path).stdout == f"{expected} False\n"
    assert "needs the oneop library 'grown'" in python(source, cwd=tmp_path, check=False).stderr


def run_text(text, *inputs, library=()):
    """Runs a graph in ONNX's text form, as it is read and after OpenVINO has saved it."""
    core = openvino.Core()
    core.add_extension(oneop.openvino.extension(library))
    head = '<ir_version: 8, opset_import: ["": 18, "oneop": 1, "mixed": 1]>'
    model = core.read_model(onnx.parser.parse_model(head + text).SerializeToString())
    with tempfile.TemporaryDirectory() as folder:
        openvino.save_model(model, f"{folder}/m.xml")
        results = [core.compile_model(each, "CPU")(inputs) for each in (model, f"{folder}/m.xml")]
        first, saved = ([(y.dtype.name, y.tolist()) for y in each.to_tuple()] for each in results)
    assert first == saved
    return first


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [("uint8", 0, 250), ("uint16", 0, 60000), ("int16", -30000, 30000), ("int32", -(2**30), 2**30)],
)
def test_integer_images_inside_a_graph(dtype, low, high):
    graph = f"""g({dtype}[1, 2] x, float[2, 3] m) => ({dtype}[2, 1] y) {{
        t = Transpose(x)
        w = oneop.WarpAffine<interpolation = "{"nearest" if dtype == "int32" else "linear"}">(t, m)
        y = Identity(w)
    }}"""
    shift = 1 if dtype == "int32" else 0.5
    found = run_text(graph, np.array([[high, low]], dtype), np.float32([[1, 0, 0], [0, 1, shift]]))
    expected = [[0], [high]] if dtype == "int32" else [[high // 2], [(low + high) // 2]]
    assert found == [(dtype, expected)]


def test_bool_and_int64_outputs_feed_other_nodes():
    graph = """g(float[2] x, int64[2] other) => (int64[2] y, bool[2] positive) {
        positive, whole = mixed.Grade(x)
        y = Where(positive, whole, other)
    }"""
    found = run_text(graph, np.float32([-1, 2.5]), np.int64([9, 9]), library=built("mixed"))
    assert found == [("int64", [9, 2]), ("bool", [False, True])]
    with pytest.raises(RuntimeError, match="mixed::grade: whole: OpenVINO narrows int64"):
        run_text(graph, np.float32([1, 2**40]), np.int64([9, 9]), library=built("mixed"))


@pytest.mark.parametrize(("dtype", "name"), [("int64", "int64"), ("double", "float64")])
def test_data_that_would_be_narrowed_is_refused(dtype, name):
    graph = f"""g({dtype}[1, 2] x, float[2, 3] m) => ({dtype}[1, 2] y) {{
        y = oneop.WarpAffine<interpolation = "nearest">(x, m)
    }}"""
    with pytest.raises(Exception, match=f"warp_affine: image: OpenVINO would narrow {name}"):
        run_text(graph)


def test_inputs_whose_dtypes_openvino_replaces(tmp_path):
    (tmp_path / "wide").mkdir()
    (tmp_path / "wide" / "pick.cc").write_text("""
        #include <oneop/oneop.h>
        using namespace oneop;
        struct Pick {
          using Types = oneop::Types<float>;
          static void declare(Signature<Pick>& op) {
            op.input("x").input("a", int64).input("b", float64);
            op.input("mask", oneop::Types<bool>::named("B")).output("y");
          }
          void at(const Index& i, In<float> x, In<int64_t> a, In<double> b, In<bool> mask,
                  Out<float> y) const {
            y(i) = x(i) + (mask(i) ? float(a(i)) : float(b(i)));
          }
        };
        ONEOP_REGISTER("pick", Pick);
    """)
    core = openvino.Core()
    core.add_extension(oneop.openvino.extension(tmp_path / "wide"))
    inputs = np.float32([1, 2]), np.int64([-30, 40]), np.float64([0.5, 0.25]), np.bool_([1, 0])
    model = node_model("Pick", list(map(torch.from_numpy, inputs)), domain="wide")
    compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU")
    assert compiled(inputs)[0].tolist() == [-29, 2.25]


def test_run_time_attributes_whose_check_refuses_one(grown, tmp_path):
    model = node_model("Between", [torch.ones(9), torch.ones(()), torch.ones(())], domain="grown")
    node = oneop.onnx.node(grown.between, ["in0"], ["out0"], low="in1", high="in2")
    model.graph.node[0].CopyFrom(node)
    onnx.save(model, tmp_path / "m.onnx")
    own = openvino.Core()
    own.add_extension(oneop.openvino.extension())
    compiled = own.compile_model(tmp_path / "m.onnx", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    x = np.linspace(-1, 1, 9, dtype=np.float32)
    assert (compiled([x, np.float32(-0.25), np.float32(0.5)])[0] == x.clip(-0.25, 0.5)).all()
