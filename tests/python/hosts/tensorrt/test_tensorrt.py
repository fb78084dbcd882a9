"""TensorRT, as far as it goes without a GPU."""

import importlib.util
import os
import sys
from pathlib import Path

import onnx
import pytest
import torch
from everything import DYNAMIC, Everything, inputs
from support import Call, cli, node_model, python, run

import oneop
from oneop._hosts.tensorrt import graph

needs_rtx = pytest.mark.skipif(
    not importlib.util.find_spec("tensorrt_rtx"), reason="needs tensorrt-rtx"
)
needs_headers = pytest.mark.skipif(
    "TENSORRT_ROOT" not in os.environ, reason="needs TensorRT's headers in TENSORRT_ROOT"
)

BUILD_ENGINE = """
    import sys, tensorrt_rtx as trt
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network, config = builder.create_network(), builder.create_builder_config()
    parser = trt.OnnxParser(network, logger)
    assert parser.parse_from_file(sys.argv[1]), parser.get_error(0)
    profile = builder.create_optimization_profile()
    for tensor in map(network.get_input, range(network.num_inputs)):
        shapes = ([size if dim < 0 else dim for dim in tensor.shape] for size in (2, 16, 64))
        profile.set_shape(tensor.name, *shapes)
    config.add_optimization_profile(profile)
    assert builder.build_serialized_network(network, config).nbytes > 0
    print([tuple(network.get_output(i).shape) for i in range(network.num_outputs)])
"""


def export(path, *mode, portable=False):
    oneop.onnx.export(
        Everything(*mode),
        inputs(),
        path,
        target="tensorrt",
        portable=portable,
        dynamic_shapes=DYNAMIC,
    )
    assert oneop.onnx.verify(path, "tensorrt").findings == []
    return path


def test_plugin_attributes_and_casts(tmp_path):
    nodes = onnx.load(export(tmp_path / "model.onnx")).graph.node
    plugins = [node for node in nodes if node.domain == "oneop"]
    assert len(plugins) == 6
    for node in plugins:
        strings = {attribute.name: attribute.s for attribute in node.attribute}
        assert (strings["plugin_namespace"], strings["plugin_version"]) == (b"oneop", b"1")
    assert [node.op_type for node in nodes if "frames" in node.input] == ["Cast"]


def test_dtypes_that_a_plugin_cannot_give_are_refused(tmp_path):
    for dtype, message in (
        (torch.uint8, "image: a TensorRT plugin cannot take uint8"),
        (torch.uint16, "TensorRT has no uint16"),
        (torch.float64, "no float64"),
    ):
        with pytest.raises(oneop.OneopError, match=message):
            oneop.onnx.export(
                Call(oneop.ops.warp_perspective),
                (torch.ones(4, 4).to(dtype), torch.eye(3)),
                tmp_path / "m.onnx",
                target="tensorrt",
            )


def test_an_operator_with_no_cuda_kernel_is_refused(features, tmp_path):
    arguments = Call(features.total), (torch.ones(3),), tmp_path / "m.onnx"
    with pytest.raises(oneop.OneopError, match=r"features::total: .* it has no CUDA kernel"):
        oneop.onnx.export(*arguments, target="tensorrt")
    oneop.onnx.export(*arguments)
    findings = oneop.onnx.verify(tmp_path / "m.onnx", "tensorrt").findings
    assert any("no plugin can run Total: it has no CUDA kernel" in str(found) for found in findings)


def test_an_omitted_input_that_is_not_last_is_refused(tmp_path):
    proto = node_model("WarpCrops", [torch.ones(1, 1, 2, 2), torch.eye(3), torch.ones(1).long()])
    proto.graph.node[0].input[1] = ""
    onnx.save(proto, tmp_path / "m.onnx")
    findings = oneop.onnx.verify(tmp_path / "m.onnx", "tensorrt").findings
    assert any("matrices is omitted, and only the last" in str(found) for found in findings)


@needs_rtx
def test_tensorrt_rtx_compiles_the_portable_graph(tmp_path):
    shapes = python(
        BUILD_ENGINE, export(tmp_path / "model.onnx", "cubic", "reflect", portable=True)
    ).stdout
    assert "[(-1, 3, 5, 9), (-1, 2)]" in shapes


@needs_rtx
def test_what_verify_refuses_is_what_a_real_parser_lacks():
    source = """
        import sys, tensorrt_rtx as trt
        logger = trt.Logger(trt.Logger.ERROR)
        builder = trt.Builder(logger)
        network = builder.create_network()
        print(*filter(trt.OnnxParser(network, logger).supports_operator, sys.argv[1:]))
    """
    assert python(source, "Relu", *graph._REFUSES).stdout == "Relu\n"


@pytest.fixture(scope="module")
def library(nvcc, tmp_path_factory):
    options = ("--tensorrt", os.environ["TENSORRT_ROOT"], "--out", tmp_path_factory.mktemp("built"))
    return cli("build", *options, env={"ONEOP_NO_CUDA": ""}).stdout.strip()


@needs_headers
def test_life_cycle_through_nvidias_interfaces(library, nvcc, tmp_path):
    assert "nvinfer" not in run("readelf", "-d", library).stdout
    folders = (
        Path(os.environ["TENSORRT_ROOT"], "include"),
        Path(nvcc).resolve().parents[1] / "include",
    )
    program = tmp_path / "life_cycle"
    run(
        "c++",
        "-std=c++17",
        *(f"-isystem{folder}" for folder in folders),
        Path(__file__).with_name("tensorrt_life_cycle.cc"),
        "-o",
        program,
        "-ldl",
    )
    done = run(program, library, env={"CUDA_VISIBLE_DEVICES": ""})
    assert done.stdout == "the life cycle ran\n"
    assert "oneop::warp_perspective: matrix: expected shape" in done.stderr
    assert "oneop::warp_perspective: CUDA: " in done.stderr  # enqueue got as far as the launch


@pytest.fixture
def lean_runtime(tmp_path):
    """TensorRT itself, less its builder. Only these tests need its 100 MB."""
    packages = "tensorrt-lean-cu13-libs", "tensorrt-lean-cu13-bindings"
    install = "uv", "pip", "install", "--quiet", "--no-deps", "--python", sys.executable
    run(*install, "--target", tmp_path, *packages)
    return tmp_path


@needs_headers
@pytest.mark.parametrize(
    "runtime", ["tensorrt_lean_bindings", pytest.param("tensorrt_rtx", marks=needs_rtx)]
)
def test_a_real_registry_loads_the_file_and_creates_a_plugin(library, runtime, request):
    """Neither can build a network with a plugin, so this is as far as they can go."""
    folder = "" if runtime == "tensorrt_rtx" else str(request.getfixturevalue("lean_runtime"))
    source = f"""
        import sys, numpy
        sys.path.append({folder!r})
        import {runtime} as trt
        registry = trt.get_plugin_registry()
        assert registry.load_library(sys.argv[1])
        creator = registry.get_creator("WarpPerspective", "1", "oneop")
        print(creator.field_names[0].name)
        for size in (numpy.int32([5, 7]), numpy.int32([5])):
            field = trt.PluginField("size", size, trt.PluginFieldType.INT32)
            fields = trt.PluginFieldCollection([field])
            print(creator.create_plugin("node", fields, trt.TensorRTPhase.BUILD) is not None)
    """
    done = python(source, library)
    assert done.stdout.split() == ["size", "True", "False"]
    assert "oneop::warp_perspective: size: expected 2 numbers, got 1" in done.stderr
