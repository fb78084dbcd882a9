"""Ascend, as far as it goes without CANN."""

import json
import os
import shutil
from pathlib import Path

import onnx
import pytest
import torch
from everything import DYNAMIC, Everything, inputs
from support import Call, bytes_of, cli, run, run_onnx

import oneop
from oneop._check.exam import Exam
from oneop._hosts.torch.binding import binding_of
from oneop._hosts.torch.compare import compare

ASCEND_DTYPES = {
    torch.float32: 0,
    torch.float16: 1,
    torch.int8: 2,
    torch.int32: 3,
    torch.uint8: 4,
    torch.int16: 6,
    torch.uint16: 7,
    torch.uint32: 8,
    torch.int64: 9,
    torch.float64: 11,
    torch.bool: 12,
    torch.bfloat16: 27,
}


def test_a_portable_graph_meets_atcs_rules(tmp_path):
    path, model = tmp_path / "model.onnx", Everything("cubic", "wrap")
    oneop.onnx.export(model, inputs(), path, target="ascend", portable=True, dynamic_shapes=DYNAMIC)
    assert oneop.onnx.verify(path, "ascend").findings == []
    assert [(item.domain, item.version) for item in onnx.load(path).opset_import] == [("", 18)]
    torch.testing.assert_close(
        tuple(run_onnx(path, *inputs(5, 23))), model(*inputs(5, 23)), atol=2e-3, rtol=0
    )


def test_kernel_nodes(features, tmp_path):
    path = tmp_path / "model.onnx"
    oneop.onnx.export(
        Call(lambda x: features.pool(x.relu(), None, 2, 1 / 3)),
        torch.ones(4),
        path,
        target="ascend",
    )
    assert oneop.onnx.verify(path, "ascend").findings == []
    relu, pool = onnx.load(path).graph.node
    assert (relu.domain, pool.domain) == ("ai.onnx", "features")
    assert {attribute.name: attribute.i for attribute in pool.attribute}["scale_bits"] == 0x3EAAAAAB


@pytest.fixture
def project(tmp_path):
    cli("ascend", "--out", tmp_path / "project")
    return tmp_path / "project"


def test_the_project_has_each_part(project):
    assert "exists already" in cli("ascend", "--out", project, check=False).stderr
    types = json.loads((project / "cpukernel/cust_aicpu_kernel.json").read_text())
    assert len(types) == 8
    for file in (
        "cpukernel/impl/oneop_kernels.cc",
        "op_proto/oneop.cc",
        "cpukernel/op_info_cfg/aicpu_kernel/oneop.ini",
    ):
        assert all(kind in (project / file).read_text() for kind in types)
    assert '"oneop::1::NCReLU"' in (project / "framework/onnx_plugin/oneop_plugin.cc").read_text()


def as_text(case):
    words = []
    for attribute, value in zip(case.operator.attributes, case.attributes, strict=True):
        items = [] if value is None else value if isinstance(value, list) else [value]
        words += [
            int(attribute.kind) * (value is not None),
            len(items),
            *(int(item) if isinstance(item, bool) else item for item in items),
        ]
    for tensor in case.inputs:
        if tensor is None:
            words.append(-1)
            continue
        words += [ASCEND_DTYPES[tensor.dtype], tensor.dim(), *tensor.shape, *bytes_of(tensor)]
    return " ".join(map(str, words))


@pytest.mark.skipif(
    not (shutil.which("aarch64-linux-gnu-g++") and shutil.which("qemu-aarch64")),
    reason="needs g++-aarch64-linux-gnu and qemu-user",
)
def test_the_vendor_free_part_on_aarch64(project):
    cross = (
        "-DCMAKE_SYSTEM_NAME=Linux",
        "-DCMAKE_SYSTEM_PROCESSOR=aarch64",
        "-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++",
    )
    # The Highway kernels take minutes to compile, and `make test-aarch64` runs them.
    run("cmake", "-GNinja", "-B", "build", *cross, "-DSIMD=OFF", cwd=project)
    run("cmake", "--build", "build", cwd=project)
    archive = ("-Wl,--whole-archive", "build/liboperators.a", "-Wl,--no-whole-archive")
    run(
        "aarch64-linux-gnu-g++",
        "-std=c++17",
        "-static",
        "-Ioneop",
        "-Ioneop/include",
        Path(__file__).with_name("ascend_driver.cc"),
        *archive,
        "-o",
        "driver",
        cwd=project,
    )
    for name in oneop.ops.__all__:
        binding = binding_of("oneop", name)
        exam = Exam(binding, getattr(oneop.ops, name))
        small = [case for case in exam.usual() if 0 < case.size < 5000]
        for case in small[:: len(small) // 16 + 1]:
            lines = run(
                "qemu-aarch64", project / "driver", name, input=as_text(case)
            ).stdout.splitlines()
            for line, expected in zip(
                lines, binding.outputs(case.inputs, case.attributes), strict=True
            ):
                got = torch.tensor(list(map(int, line.split())), dtype=torch.uint8).view(
                    expected.dtype
                )
                compare(str(case), got.view(expected.shape), expected, exam.hints.tolerance)


@pytest.mark.skipif(
    "CANN_INCLUDE" not in os.environ,
    reason="needs CANN_INCLUDE: folders of Huawei's headers, joined by ;",
)
def test_the_vendor_facing_files_compile(project):
    for part, targets in (
        ("kernel", ["cust_aicpu_kernels"]),
        ("host", ["cust_op_proto", "cust_onnx_parsers"]),
    ):
        run(
            "cmake",
            "-GNinja",
            "-B",
            part,
            f"-DPART={part}",
            f"-DCANN_INCLUDE={os.environ['CANN_INCLUDE']}",
            cwd=project,
        )
        run(
            "cmake",
            "--build",
            part,
            "--target",
            *(f"{target}_objects" for target in targets),
            cwd=project,
        )
        assert len(list((project / part).glob("CMakeFiles/*_objects.dir/**/*.o"))) == len(targets)
