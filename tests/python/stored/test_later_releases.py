"""What each release from 0.2.0 on built and saved works under this one. See store_release.py."""

import platform
import shutil

import jax
import numpy as np
import pytest
import torch
from places import STORED
from support import needs_torchscript, pip_install, python

import oneop
from oneop._hosts.openvino.bridge import own_core

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the files are for x86-64")
LATER = sorted(path.parent for path in STORED.glob("*/library.so"))


@pytest.fixture(params=LATER, ids=lambda path: path.name)
def release(request):
    oneop.load(request.param / "library.so")
    return request.param


def in_pytorch(module, feeds):
    return module(*map(torch.from_numpy, feeds.values()))


RUNNERS = {
    "model.onnx": lambda path, feeds: oneop.onnx.session(path).run(None, feeds)[0],
    "model.pt": lambda path, feeds: in_pytorch(torch.jit.load(path), feeds),
    "model.pt2": lambda path, feeds: in_pytorch(torch.export.load(path).module(), feeds),
    "model.xml": lambda path, feeds: own_core().compile_model(
        path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
    )(feeds)[0],
}


@pytest.mark.parametrize(
    "name",
    ["model.onnx", pytest.param("model.pt", marks=needs_torchscript), "model.pt2", "model.xml"],
)
def test_a_model(release, name):
    feeds = dict(np.load(release / "values.npz"))
    expected = feeds.pop("output")
    np.testing.assert_allclose(RUNNERS[name](release / name, feeds), expected, rtol=1e-5)


def test_a_jax_program(release):
    assert oneop.load(release / "library.so", "jax").square_plus(0.0) == 1
    assert oneop.jax.ncrelu(np.float32([[1]])).shape == (1, 2)
    program = jax.export.deserialize(bytearray((release / "program.jax").read_bytes()))
    np.testing.assert_allclose(program.call(np.float32([-0.5, 3.5])), [0, 2.6375, -0.5, 0], 1e-4)


@pytest.mark.parametrize("pattern", ["ops_*[0-9]", "*.whl"], ids=["folder", "wheel"])
def test_a_package_installs(release, pattern, tmp_path):
    (package,) = shutil.copytree(release, tmp_path / "release").glob(pattern)
    source = f"""
        import ops_{release.name.replace(".", "_")} as package, torch
        x = torch.zeros(1, requires_grad=True)
        package.square_plus(x).backward()
        print(x.grad.item())
    """
    site = pip_install(package, tmp_path / "site")
    assert python(source, env={"PYTHONPATH": site}).stdout == "0.5\n"
