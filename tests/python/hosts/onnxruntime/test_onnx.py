"""Export with both exporters, and running the files in ONNX Runtime."""

import warnings

import onnx
import onnxruntime
import pytest
import torch
from oracle import BORDERS, INTERPOLATIONS
from support import PIXELS, TILT, Call, both_exporters, node_model, noise, run_onnx, same_bits

import oneop
from oneop import ops

FREE = torch.export.Dim.DYNAMIC


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def dims(value):
    return [axis.dim_param or axis.dim_value for axis in value.type.tensor_type.shape.dim]


def export_dynamic(model, inputs, path, axes, dynamo=True, **options):
    """`axes` lists the dynamic axes of each input."""
    names = [f"in{i}" for i in range(len(inputs))]
    if dynamo:
        options["dynamic_shapes"] = (tuple(dict.fromkeys(dynamic, FREE) for dynamic in axes),)
    else:
        options["dynamic_axes"] = {
            name: {i: f"{name}_{i}" for i in dynamic}
            for name, dynamic in zip(names, axes, strict=True)
        }
    oneop.onnx.export(model, tuple(inputs), path, input_names=names, dynamo=dynamo, **options)
    return onnx.load(path)


@pytest.mark.parametrize("dtype", PIXELS)
def test_the_same_bits_as_pytorch(dtype):
    image, matrix = noise((2, 70, 300, 3), dtype), torch.tensor(TILT)
    for interpolation, border, count in zip(
        INTERPOLATIONS * 2, BORDERS, (1, 2, 3, 1, 2), strict=False
    ):
        attributes = {
            "interpolation": interpolation,
            "border": border,
            "layout": "nhwc",
            "border_value": [0.1],
        }
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = count
        session = oneop.onnx.session(
            node_model("WarpPerspective", [image, matrix], **attributes).SerializeToString(),
            options,
        )
        assert same_bits(
            run_onnx(session, image, matrix)[0], ops.warp_perspective(image, matrix, **attributes)
        )
    if dtype.is_floating_point:
        gates, cell = torch.randn(9, 3 * 50).to(dtype), torch.randn(9, 50).to(dtype)
        assert same_bits(run_onnx(node_model("NCReLU", [gates]), gates)[0], ops.ncrelu(gates))
        assert all(
            map(
                same_bits,
                run_onnx(node_model("LLTMCell", [gates, cell], 2), gates, cell),
                ops.lltm_cell(gates, cell),
            )
        )


def test_shape_inference():
    def inferred(*args, **attributes):
        (output,) = oneop.onnx.session(
            node_model(*args, **attributes).SerializeToString()
        ).get_outputs()
        return output.type, output.shape

    image, matrix = (torch.uint8, ["n", "h", "w", 3]), (torch.float32, [3, 3])
    assert inferred("WarpPerspective", [image, matrix], layout="nhwc") == (
        "tensor(uint8)",
        ["n", "h", "w", 3],
    )
    assert inferred("WarpPerspective", [image, matrix], layout="nhwc", size=[5, 6])[1] == [
        "n",
        5,
        6,
        3,
    ]
    assert inferred("NCReLU", [(torch.float16, ["n", 4, "c"])], dim=-1) == (
        "tensor(float16)",
        ["n", 4, "mul(c,2)"],
    )
    crops = [image, (torch.float32, ["k", 3, 3]), (torch.int64, ["k"])]
    options = {"layout": "nhwc", "size": [5, 6], "dtype": "float16"}
    assert inferred("WarpCrops", crops, **options) == ("tensor(float16)", ["k", 3, 5, 6])
    dtype, shape = inferred("WarpCrops", [(tensor[0], None) for tensor in crops], **options)
    assert (dtype, len(shape)) == ("tensor(float16)", 4)


class Pipeline(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(
            torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4), oneop.nn.NCReLU()
        )
        self.memory = oneop.nn.LLTM(8, 8)

    def forward(self, *inputs):
        features = self.layers(ops.warp_perspective(*inputs, border="reflect"))
        pooled = features.mean([2, 3])
        return features, *self.memory(pooled, (pooled, pooled))


@both_exporters
def test_kernel_nodes_with_dynamic_shapes(path, dynamo):
    model = Pipeline()
    state = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    proto = export_dynamic(
        model, [noise((2, 3, 9, 11)), torch.tensor(TILT)], path, [(0, 2, 3), ()], dynamo
    )
    onnx.checker.check_model(proto, full_check=True)
    assert model.training
    torch.testing.assert_close(dict(model.state_dict()), state)
    assert (proto.ir_version, {item.domain: item.version for item in proto.opset_import}) == (
        8,
        {"": 18, "oneop": 1},
    )
    custom = [node for node in proto.graph.node if node.domain == "oneop"]
    assert [node.op_type for node in custom] == ["WarpPerspective", "NCReLU", "LLTMCell"]
    declared = {value.name: value for value in (*proto.graph.value_info, *proto.graph.output)}
    assert [dims(declared[node.output[0]])[1] for node in custom] == [3, 8, 8]
    inputs = noise((5, 3, 20, 7)), torch.tensor(TILT)
    torch.testing.assert_close(tuple(run_onnx(path, *inputs)), model.eval()(*inputs))


def test_plain_export_at_opset_11(path, capfd):
    model, x = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), oneop.nn.NCReLU()), noise((1, 3, 8, 8))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.onnx.export(
            model, (x,), path, dynamo=False, opset_version=11, custom_opsets={"oneop": 1}
        )
    assert "shape inference" not in capfd.readouterr().err + "".join(
        str(warning.message) for warning in caught
    )
    assert dims(onnx.load(path).graph.output[0]) == [1, 8, 6, 6]
    torch.testing.assert_close(run_onnx(path, x)[0], model(x))


def test_plain_export_with_the_translation_table(path):
    x = torch.randn(2, 3)
    torch.onnx.export(
        oneop.nn.NCReLU().eval(),
        (x,),
        path,
        custom_translation_table=oneop.onnx.translation_table(),
    )
    assert torch.equal(run_onnx(path, x)[0], ops.ncrelu(x))


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_portable_warps_at_other_sizes(path, interpolation):
    model = Call(
        lambda *inputs: tuple(
            ops.warp_perspective(*inputs, None, interpolation, border, 0.25) for border in BORDERS
        )
    )
    matrices = torch.tensor(TILT) + torch.randn(5, 3, 3) * 0.004
    proto = export_dynamic(
        model, [noise((2, 3, 9, 11)), matrices[:2]], path, [(0, 2, 3), (0,)], portable=True
    )
    assert [item.domain for item in proto.opset_import] == [""]
    assert not {node.op_type for node in proto.graph.node} & {"MatMul", "Gemm", "Einsum", "Det"}
    session = onnxruntime.InferenceSession(path)  # with no library
    matrices[3, 0, 2], matrices[4, 0] = torch.nan, 0
    for inputs in ((noise((5, 3, 21, 6)), matrices), (noise((1, 3, 1, 40)), matrices[:1])):
        torch.testing.assert_close(
            tuple(run_onnx(session, *inputs)), model(*inputs), atol=1e-4, rtol=0
        )


@both_exporters
def test_portable_pipeline(path, dynamo):
    model = Pipeline().eval()
    export_dynamic(
        model,
        [noise((2, 3, 9, 11)), torch.tensor(TILT)],
        path,
        [(0, 2, 3), ()],
        dynamo,
        portable=True,
    )
    inputs = noise((5, 3, 20, 7)), torch.tensor(TILT)
    torch.testing.assert_close(
        tuple(run_onnx(onnxruntime.InferenceSession(path), *inputs)), model(*inputs)
    )


@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_exact_weights_survive_export(path, portable, dtype):
    inputs = (
        torch.tensor([[0, 100]], dtype=dtype),
        torch.tensor([[1, 0, 0.3], [0, 1, 0]], dtype=dtype),
    )
    oneop.onnx.export(
        Call(ops.warp_affine, size=(1, 1), inverse=True), inputs, path, portable=portable
    )
    assert run_onnx(path, *inputs)[0].item() == pytest.approx(30, abs=100 * torch.finfo(dtype).eps)


@pytest.mark.parametrize("portable", [False, True])
def test_one_file_for_any_number_of_crops(path, portable):
    box = torch.tensor([[0.0, 0], [15, 0], [15, 5], [0, 5]])

    def crop(frames, quads, index):
        matrices = ops.perspective_transform(quads, box)
        crops = ops.warp_crops(
            frames,
            matrices,
            index,
            (6, 16),
            layout="nhwc",
            mean=100,
            std=[50, 60, 70],
            reverse_channels=True,
        )
        return crops, ops.warp_affine(frames, matrices.new_tensor(TILT[:2]), layout="nhwc")

    def inputs(count, *frame):
        return (
            noise((*frame, 3), torch.uint8),
            box + torch.rand(count, 4, 2) * 2,
            torch.randint(-1, 2, (count,)),
        )

    export_dynamic(
        Call(crop), inputs(4, 2, 20, 30), path, [(0, 1, 2), (0,), (0,)], portable=portable
    )
    session = oneop.onnx.session(path)
    for given in (inputs(0, 1, 9, 9), inputs(1, 3, 50, 20), inputs(500, 2, 12, 70)):
        (crops, frames), expected = run_onnx(session, *given), crop(*given)
        torch.testing.assert_close(crops, expected[0], atol=2e-3 * portable, rtol=0)
        torch.testing.assert_close(frames, expected[1], atol=int(portable), rtol=0)


@pytest.mark.parametrize("portable", [False, True])
def test_an_exported_program(path, portable):
    x = torch.randn(2, 3)
    oneop.onnx.export(torch.export.export(oneop.nn.NCReLU(), (x,)), (), path, portable=portable)
    assert torch.equal(run_onnx(path, x)[0], ops.ncrelu(x))


def test_a_failed_comparison_keeps_the_old_file(path):
    model = Call(lambda x: x + 1 if torch.onnx.is_in_onnx_export() else x)
    path.write_text("precious")
    with pytest.raises(oneop.OneopError, match="differs from PyTorch"):
        oneop.onnx.export(model, torch.ones(2), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["precious"]
    oneop.onnx.export(model, torch.ones(2), path, check=False)
    assert run_onnx(path, torch.ones(2))[0].tolist() == [2, 2]


def test_external_weights_move_with_the_file(path):
    model, x = torch.nn.Sequential(torch.nn.Linear(64, 64), oneop.nn.NCReLU()), torch.ones(1, 64)
    oneop.onnx.export(model, x, path, external_data=True)
    assert sorted(file.name for file in path.parent.iterdir()) == ["model.onnx", "model.onnx.data"]
    torch.testing.assert_close(run_onnx(path, x)[0], model(x))


def test_a_model_from_a_later_library_is_refused():
    model = node_model("NCReLU", [torch.ones(1, 1)])
    options = onnxruntime.SessionOptions()
    oneop.onnx.session(model.SerializeToString(), options)
    model.metadata_props.add(key="oneop.libraries", value='{"oneop": 2}')
    with pytest.raises(oneop.LibraryError, match="needs version 2 of the library 'oneop'"):
        oneop.onnx.session(model.SerializeToString(), options)
