"""Attributes that change from call to call, or that a model computes from its inputs."""

import numpy
import onnx
import pytest
import torch
from support import TILT, Call, both_exporters, needs_torchscript, node_model, run_onnx

import oneop
from oneop import ops
from oneop._hosts.common import graph as graphs
from oneop._hosts.common.nodes import RUN_TIME

DYNAMIC = torch.export.Dim.DYNAMIC


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def settles(function, calls, **options):
    """Yields each call's arguments and compiled result. Only the first two may compile."""
    compiled = torch.compile(function, fullgraph=True, **options)
    for number, args in enumerate(calls):
        with torch.compiler.set_stance("fail_on_recompile" if number > 1 else "default"):
            result = compiled(*args)
        yield args, result


@pytest.mark.parametrize("backend", ["inductor", "aot_eager"])
def test_changing_numbers_do_not_recompile(grown, backend):
    x = torch.randn(9)
    calls = [(x, 0.5 + i / 8, 2 + i) for i in range(12)]
    for (_, scale, shift), y in settles(
        lambda x, scale, shift: grown.affine(x.sin(), scale, shift=shift), calls, backend=backend
    ):
        torch.testing.assert_close(y, x.sin() * scale + shift)


@pytest.mark.parametrize("name", ["weigh", "affine"], ids=["backward kernel", "reference"])
def test_nor_does_training(grown, name):
    x, weight = torch.randn(9, requires_grad=True), torch.randn(9)

    def model(x, gain):
        return grown.weigh(x, weight, gain) if name == "weigh" else grown.affine(x, gain)

    for (_, gain), y in settles(model, [(x, 0.5 + i / 8) for i in range(12)]):
        expected = 2 * x * weight * gain if name == "weigh" else torch.full((9,), gain)
        torch.testing.assert_close(torch.autograd.grad(y.sum(), x)[0], expected)


def test_a_list_of_floats_beside_a_size():
    def model(image, like, value):
        return ops.warp_perspective(image, torch.tensor(TILT), like.shape, border_value=value)

    image = torch.rand(1, 3, 8, 9)
    calls = [(image, torch.empty(11 + i, 24 + i), 0.3 + i) for i in range(10)]
    for args, y in settles(model, calls):
        assert torch.equal(y, model(*args))


def test_a_number_that_decides_a_shape_is_not_left_free(grown):
    compiled = torch.compile(lambda x, count: grown.head(x, count).sum(), fullgraph=True)
    x = torch.arange(9.0)
    assert [compiled(x, count).item() for count in (2, 3, 5, 20)] == [1, 3, 10, 36]
    joined = torch.compile(lambda x, dim: ops.ncrelu(x, dim) * 2, dynamic=True)
    assert [joined(torch.ones(2, 3, 4, 5), dim).shape[dim] for dim in (2, 3)] == [8, 10]


@pytest.mark.parametrize("backend", ["inductor", "aot_eager"])
def test_nor_is_one_whose_rare_value_does(grown, backend):
    def mean(x, half):
        y = grown.unpack(x, 2 * half)
        return y.sum() / y.shape[0]

    compiled = torch.compile(mean, backend=backend, fullgraph=True)
    assert [compiled(torch.ones(6), half).item() for half in (4, 8, 2, 5, 2)] == [8, 16, 4, 10, 4]


def test_a_tensor_that_decides_a_shape_is_checked_on_each_call(grown, tmp_path):
    def mean(x, bits):
        y = grown.unpack(x, bits)
        return y.sum() / y.shape[0]

    x, path = torch.ones(6), tmp_path / "m.onnx"
    oneop.onnx.export(Call(mean), (x, torch.tensor(8)), path)
    compiled = torch.compile(mean, backend="aot_eager", fullgraph=True)
    for run in (compiled, lambda *inputs: run_onnx(path, *inputs)[0]):
        assert run(x, torch.tensor(16)) == 16
        with pytest.raises(Exception, match=r"grown::unpack: bits: a shape depends on it.*Extent"):
            run(x, torch.tensor(4))


def test_numpy_numbers_and_an_integer_tensor_compile(grown):
    def model(x, shift):
        y = grown.affine(x, 1 / numpy.sqrt(x.shape[0]), shift=shift)[None]
        return ops.warp_affine(y, torch.eye(3)[:2], (2, 1), border_value=numpy.float32(7))

    compiled = torch.compile(model, backend="aot_eager")
    for shift in (torch.tensor(3), numpy.int64(3)):
        assert compiled(torch.ones(4), shift).tolist() == [[3.5], [7]]


def test_a_gradient_uses_the_number_as_it_was(grown):
    def model(x, gain):
        y = grown.weigh(x, torch.ones(1), gain)
        gain.add_(1)
        return y

    x = torch.ones(1, requires_grad=True)
    y = torch.compile(model, backend="aot_eager", fullgraph=True)(x, torch.tensor(1.0))
    assert torch.autograd.grad(y, x)[0] == 2


def by_length(grown):
    def model(x):
        shifted = grown.affine(x / 2, x.shape[0], shift=x.shape[0])
        return ops.warp_affine(shifted[None], torch.eye(3)[:2], (2, 1), border_value=x.sum())

    return model


@needs_torchscript
def test_a_trace_follows_numbers_from_shapes_and_tensors(grown):
    traced = torch.jit.trace(by_length(grown), torch.ones(4))
    assert traced(torch.ones(10)).tolist() == [[15], [10]]


@both_exporters
def test_so_does_a_portable_export(grown, tmp_path, dynamo):
    options = {"input_names": ["x"], "dynamic_axes": {"x": [0]}}
    options = {"dynamic_shapes": (({0: DYNAMIC},),)} if dynamo else options
    model = Call(lambda x: grown.affine(x, x.shape[0] / 2, shift=x.shape[0]))
    oneop.onnx.export(
        model, torch.ones(4), tmp_path / "m.onnx", dynamo=dynamo, portable=True, **options
    )
    assert run_onnx(tmp_path / "m.onnx", torch.ones(10))[0].tolist() == [15] * 10


@pytest.mark.parametrize("way", ["eager", "compiled", "jvp"])
@pytest.mark.parametrize("shape", [(), (1,)])
def test_an_attribute_that_needs_a_gradient_is_refused(way, shape):
    def warp(value):
        return ops.warp_affine(torch.ones(1, 1), torch.eye(3)[:2], (1, 2), border_value=value)

    fill = torch.nn.Parameter(torch.full(shape, 4.0))
    run = {
        "eager": warp,
        "compiled": torch.compile(warp, backend="aot_eager"),
        "jvp": lambda x: torch.func.jvp(warp, (x.detach(),), (x.detach(),)),
    }[way]
    with pytest.raises(oneop.ArgumentError, match="warp_affine: border_value: expected a constant"):
        run(fill)
    with torch.no_grad():
        assert (warp if way == "jvp" else run)(fill).tolist() == [[1, 4]]


def test_a_bad_value_is_still_refused():
    compiled = torch.compile(
        lambda x, std: ops.warp_crops(x, torch.eye(3)[None], torch.tensor([0]), (2, 2), std=std)
    )
    for std in (1.5, 2.5):
        compiled(torch.ones(1, 1, 2, 2), std)
    with pytest.raises((RuntimeError, ValueError), match="oneop::warp_crops: std: expected"):
        compiled(torch.ones(1, 1, 2, 2), 0.0)


def halved(image, matrix):
    return ops.warp_perspective(image, matrix, (image.shape[2] // 2, 7), border_value=0.25)


def export_halved(path, dynamo=True, **options):
    if dynamo:
        options["dynamic_shapes"] = (({2: DYNAMIC}, None),)
    else:
        options |= {"input_names": ["image", "matrix"], "dynamic_axes": {"image": [2]}}
    example = torch.rand(1, 3, 12, 9), torch.tensor(TILT)
    oneop.onnx.export(Call(halved), example, path, dynamo=dynamo, **options)
    return [node for node in onnx.load(path).graph.node if node.domain == "oneop"]


@both_exporters
def test_a_size_from_an_input_is_an_input_of_the_node(tmp_path, dynamo):
    (node,) = export_halved(tmp_path / "m.onnx", dynamo)
    given = graphs.attributes(node)
    assert (len(node.input), given[RUN_TIME], given["border_value"]) == (3, "size", [0.25])
    assert "size" not in given
    assert oneop.onnx.verify(tmp_path / "m.onnx").findings == []
    for height in (7, 40):
        inputs = torch.rand(1, 3, height, 9), torch.tensor(TILT)
        assert torch.equal(run_onnx(tmp_path / "m.onnx", *inputs)[0], halved(*inputs))


@both_exporters
def test_numbers_from_tensors_and_shapes_are_inputs_too(grown, tmp_path, dynamo):
    def model(x, scale):
        return grown.affine(x, scale, shift=x.shape[0])

    options = {"input_names": ["x", "scale"], "dynamic_axes": {"x": [0]}}
    options = {"dynamic_shapes": (({0: DYNAMIC}, None),)} if dynamo else options
    example = torch.ones(4), torch.tensor(3.0)
    oneop.onnx.export(Call(model), example, tmp_path / "m.onnx", dynamo=dynamo, **options)
    x = torch.randn(6)
    (y,) = run_onnx(tmp_path / "m.onnx", x, torch.tensor(0.5))
    torch.testing.assert_close(y, x * 0.5 + 6)


def test_tensorrt_gets_a_size_as_a_shape_input(tmp_path):
    (node,) = export_halved(tmp_path / "m.onnx", target="tensorrt")
    assert graphs.attributes(node)["tensorrt_plugin_shape_input_indices"] == [2]
    assert oneop.onnx.verify(tmp_path / "m.onnx", "tensorrt").passed
    export_halved(tmp_path / "m.onnx")
    assert "shape inputs" in str(oneop.onnx.verify(tmp_path / "m.onnx", "tensorrt").findings)


def test_vendors_refuse_what_they_cannot_take(tmp_path):
    with pytest.raises(oneop.OneopError, match="warp_perspective: size: expected a constant"):
        export_halved(tmp_path / "m.onnx", target="ascend")
    model = Call(lambda x, value: ops.warp_affine(x, torch.eye(3)[:2], border_value=[value]))
    with pytest.raises(oneop.OneopError, match="border_value is an input"):
        oneop.onnx.export(
            model,
            (torch.ones(1, 1, 2, 2), torch.tensor(1.0)),
            tmp_path / "m.onnx",
            target="tensorrt",
        )


@pytest.mark.parametrize(
    ("names", "size", "message"),
    [
        ("size", torch.tensor([3]), "size: expected 2"),
        ("size", torch.tensor([3, -4]), "size: expected"),
        ("size", torch.tensor([3.0, 4]), "size: expected"),
        ("size", torch.tensor([[3, 4]]), "size: expected numbers with at most one axis"),
        ("border", torch.tensor([3, 4]), RUN_TIME),
        ("size,size", torch.tensor([3, 4]), RUN_TIME),
    ],
)
def test_onnx_runtime_refuses_a_bad_one_by_name(names, size, message):
    inputs = torch.ones(1, 1, 2, 2), torch.eye(3), size
    with pytest.raises(Exception, match=f"oneop::warp_perspective: {message}"):
        run_onnx(node_model("WarpPerspective", inputs, **{RUN_TIME: names}), *inputs)
