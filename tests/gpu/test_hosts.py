"""What only a GPU can show. `make test-gpu` runs this; it needs nothing but PyTorch."""

import importlib.util
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import torch

import oneop
from oneop import ops
from oneop._author import cases
from oneop._author.columns import Checks
from oneop._torch.binding import binding_of

TILT = [[0.93, 0.11, 0.37], [-0.08, 1.04, 0.61], [0.0002, -0.0003, 1]]


def installed(*modules):
    return all(importlib.util.find_spec(it) for it in modules)


class Model(torch.nn.Module):
    def forward(self, image, matrix):
        return ops.ncrelu(ops.warp_perspective(image, matrix) - 0.5)


def inputs(device):
    torch.manual_seed(0)
    return torch.rand(2, 3, 301, 403).to(device), torch.tensor(TILT).to(device)


def check_library(library, prefix):
    for name in dir(library):
        binding = binding_of(prefix, name)
        assert "cuda" in binding.operator.devices, "this build has no CUDA kernels"
        Checks(
            binding, getattr(library, name), cases.for_operator(binding), True, lambda _: None
        ).cuda()


class Kernels(unittest.TestCase):
    def expect_model(self, got):
        torch.testing.assert_close(
            torch.as_tensor(got).cpu(), Model()(*inputs("cpu")), atol=2e-3, rtol=0
        )

    def test_against_the_cpu(self):
        """Every operator, forward and backward, in every dtype and with strides."""
        check_library(oneop.load(oneop.library_path()), "oneop")

    def test_an_authors_element_function(self):
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([sys.executable, "-m", "oneop", "new", f"{folder}/on_gpu"], check=True)
            check_library(oneop.load(f"{folder}/on_gpu"), "on_gpu")

    def test_a_side_stream(self):
        image, matrix = inputs("cuda")
        late, stream = torch.zeros_like(image), torch.cuda.Stream()
        with torch.cuda.stream(stream):
            Model()(late, matrix)  # a first launch loads code, which may outlast the sleep
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(200_000_000)  # a kernel on any other stream would read zeros
            result = Model()(late.copy_(image), matrix)
        torch.cuda.synchronize()
        self.expect_model(result)

    def test_graph_capture(self):
        image, matrix = inputs("cuda")
        static, graph = torch.zeros_like(image), torch.cuda.CUDAGraph()
        backward = torch.ops.oneop.warp_perspective_backward
        expected = backward(image, image, matrix)
        Model()(static, matrix)
        with torch.cuda.graph(graph):
            result, gradients = Model()(static, matrix), backward(static, static, matrix)
        static.copy_(image)
        graph.replay()
        self.expect_model(result)
        torch.testing.assert_close(gradients, expected, atol=1e-4, rtol=1e-4)

    def test_deterministic_backward(self):
        image, matrix = inputs("cuda")
        matrix[:2] *= 9  # many pixels add to each source pixel
        torch.use_deterministic_algorithms(True)
        self.addCleanup(torch.use_deterministic_algorithms, False)
        runs = [torch.ops.oneop.warp_perspective_backward(image, image, matrix) for _ in range(10)]
        torch.testing.assert_close(runs, [runs[0]] * 10, atol=0, rtol=0)

    def test_inputs_on_different_devices(self):
        with self.assertRaisesRegex(
            ValueError, "matrix: expected a tensor on cuda:0 like image, got cpu"
        ):
            ops.warp_perspective(inputs("cuda")[0], torch.eye(3))

    @unittest.skipUnless(torch.cuda.device_count() > 1, "needs two GPUs")
    def test_another_device(self):
        self.expect_model(Model()(*inputs("cuda:1")))

    def export(self, target):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        path = Path(folder.name, "model.onnx")
        oneop.onnx.export(Model(), inputs("cpu"), path, target=target, check=False)
        return path

    @unittest.skipUnless(
        installed("onnxruntime", "onnxscript"), "needs onnxruntime-gpu and onnxscript"
    )
    def test_onnxruntime(self):
        import onnxruntime

        if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
            self.skipTest("needs ONNX Runtime's CUDA provider")
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        session = oneop.onnx.session(self.export("onnxruntime"), options, ["CUDAExecutionProvider"])
        image, matrix = inputs("cpu")
        self.expect_model(session.run(None, {"image": image.numpy(), "matrix": matrix.numpy()})[0])

    @unittest.skipUnless(
        installed("tensorrt", "onnxruntime", "onnxscript") and "TENSORRT_ROOT" in os.environ,
        "needs TensorRT, its headers in TENSORRT_ROOT, onnxruntime and onnxscript",
    )
    def test_tensorrt(self):
        import tensorrt as trt

        path = self.export("tensorrt")
        library = path.with_name("liboneop.so")
        command = ["oneop", "build", "--tensorrt", os.environ["TENSORRT_ROOT"], "--out", library]
        subprocess.run([sys.executable, "-m", *command], check=True)
        logger = trt.Logger()
        builder = trt.Builder(logger)
        self.assertIsNotNone(trt.get_plugin_registry().load_library(str(library)))
        network = builder.create_network()
        self.assertTrue(trt.OnnxParser(network, logger).parse(path.read_bytes()))
        plan = builder.build_serialized_network(network, builder.create_builder_config())
        engine = trt.Runtime(logger).deserialize_cuda_engine(plan)
        tensors = [*inputs("cuda"), torch.empty(2, 6, 301, 403, device="cuda")]
        torch.cuda.synchronize()
        self.assertTrue(
            engine.create_execution_context().execute_v2([it.data_ptr() for it in tensors])
        )
        self.expect_model(tensors[-1])


if __name__ == "__main__":
    unittest.main()
