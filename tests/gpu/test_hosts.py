"""Streams, graphs, devices and runtimes on a GPU. `make test-gpu` runs this."""

import os

import pytest
import torch
from places import ROOT, built
from support import cli

import oneop
from oneop import ops

TILT = [[0.93, 0.11, 0.37], [-0.08, 1.04, 0.61], [0.0002, -0.0003, 1]]


class Model(torch.nn.Module):
    def forward(self, image, matrix):
        return ops.ncrelu(ops.warp_perspective(image, matrix) - 0.5)


def inputs(device):
    torch.manual_seed(0)
    return torch.rand(2, 3, 301, 403).to(device), torch.tensor(TILT).to(device)


def expect_model(got):
    expected = Model()(*inputs("cpu"))
    torch.testing.assert_close(torch.as_tensor(got).cpu(), expected, atol=2e-3, rtol=0)


def test_a_side_stream():
    image, matrix = inputs("cuda")
    late, stream = torch.zeros_like(image), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        Model()(late, matrix)  # a first launch loads code, which may outlast the sleep
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(200_000_000)  # a kernel on any other stream would read zeros
        result = Model()(late.copy_(image), matrix)
    torch.cuda.synchronize()
    expect_model(result)


def test_graph_capture():
    image, matrix = inputs("cuda")
    static, graph = torch.zeros_like(image), torch.cuda.CUDAGraph()
    backward = torch.ops.oneop.warp_perspective_backward
    expected = backward(image, image, matrix)
    Model()(static, matrix)
    with torch.cuda.graph(graph):
        result, gradients = Model()(static, matrix), backward(static, static, matrix)
    static.copy_(image)
    graph.replay()
    expect_model(result)
    torch.testing.assert_close(gradients, expected, atol=1e-4, rtol=1e-4)


def test_compiled():
    expect_model(torch.compile(Model(), fullgraph=True)(*inputs("cuda")))


def test_deterministic_backward():
    image, matrix = inputs("cuda")
    matrix[:2] *= 9  # many pixels add to each source pixel
    torch.use_deterministic_algorithms(True)
    try:
        runs = [torch.ops.oneop.warp_perspective_backward(image, image, matrix) for _ in range(10)]
    finally:
        torch.use_deterministic_algorithms(False)
    torch.testing.assert_close(runs, [runs[0]] * 10, atol=0, rtol=0)


def test_inputs_on_different_devices():
    with pytest.raises(ValueError, match="matrix: expected a tensor on cuda:0 like image, got cpu"):
        ops.warp_perspective(inputs("cuda")[0], torch.eye(3))


def test_an_operator_with_only_a_cuda_kernel_trains():
    softmax = oneop.load(built("cuda_softmax")).softmax
    x = torch.randn(5, 700, device="cuda", requires_grad=True)
    with torch.profiler.profile() as profile:
        got = softmax(x)
    assert not any("aten::softmax" in event.name for event in profile.events())
    upstream = torch.randn_like(x)
    pairs = [(y, *torch.autograd.grad(y, x, upstream)) for y in (got, x.softmax(-1))]
    torch.testing.assert_close(*pairs)


def test_a_bad_launch_is_reported_under_the_operators_name(tmp_path):
    for file in (ROOT / "examples" / "cuda_softmax").glob("*.*"):
        (tmp_path / file.name).write_text(file.read_text().replace("32 * warps", "2048 * warps"))
    (tmp_path / "pyproject.toml").write_text('[tool.oneop]\nname = "bad_launch"')
    with pytest.raises(RuntimeError, match="bad_launch::softmax: CUDA: invalid"):
        oneop.load(tmp_path).softmax(torch.ones(2, 2, device="cuda"))
    expect_model(Model()(*inputs("cuda")))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_another_device():
    expect_model(Model()(*inputs("cuda:1")))


def test_onnxruntime(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        pytest.skip("needs ONNX Runtime's CUDA provider")
    oneop.onnx.export(Model(), inputs("cpu"), tmp_path / "model.onnx")
    feeds = dict(zip(("image", "matrix"), (x.numpy() for x in inputs("cpu")), strict=True))
    for device in range(torch.cuda.device_count()):
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        provider = ("CUDAExecutionProvider", {"device_id": device})
        session = oneop.onnx.session(tmp_path / "model.onnx", options, [provider])
        expect_model(session.run(None, feeds)[0])


@pytest.mark.skipif("TENSORRT_ROOT" not in os.environ, reason="needs TensorRT in TENSORRT_ROOT")
def test_tensorrt(tmp_path):
    import tensorrt as trt

    path, library = tmp_path / "model.onnx", tmp_path / "liboneop.so"
    oneop.onnx.export(Model(), inputs("cpu"), path, target="tensorrt")
    cli("build", "--tensorrt", os.environ["TENSORRT_ROOT"], "--out", library)
    logger = trt.Logger()
    builder = trt.Builder(logger)
    assert trt.get_plugin_registry().load_library(str(library)) is not None
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    assert trt.OnnxParser(network, logger).parse(path.read_bytes())
    plan = builder.build_serialized_network(network, builder.create_builder_config())
    engine = trt.Runtime(logger).deserialize_cuda_engine(plan)
    tensors = [*inputs("cuda"), torch.empty(2, 6, 301, 403, device="cuda")]
    torch.cuda.synchronize()
    assert engine.create_execution_context().execute_v2([x.data_ptr() for x in tensors])
    expect_model(tensors[-1])
