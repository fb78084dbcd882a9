"""Fixtures for all the tests."""

import importlib.metadata
import os
import shutil
import sys

import pytest
import torch
from support import DATA, ROOT, cli

import oneop

# What the tests build is kept between runs, and out of the user's own cache.
os.environ.setdefault("ONEOP_CACHE", str(ROOT / "build" / "test-cache"))
os.environ.setdefault("ONEOP_NO_CUDA", "1")
# ONNX Runtime queues a report of each failed call, which would look like a leak.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # OpenVINO then reports nothing
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request):
    """Runs the test with this as the default device."""
    with torch.device(request.param):
        yield request.param


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A new project, at a path that a shell would misread."""
    monkeypatch.setenv("ONEOP_CACHE", str(tmp_path / "the cache é"))
    path = tmp_path / 'Zoë\'s $(touch hacked) `ops` "x"' / "my_ops"
    cli("new", path)
    return path


@pytest.fixture(scope="session")
def features():
    """A user's library that exercises what the built-in operators do not."""
    return oneop.load(DATA / "features")


@pytest.fixture(scope="session")
def grown():
    """Another, with appended arguments, batch axes and mutation."""
    return oneop.load(DATA / "grown")


@pytest.fixture(scope="session")
def nvcc():
    return shutil.which("nvcc") or pytest.skip("needs nvcc")


def nvidia_program(name):
    """From NVIDIA's wheel, since a slim toolkit lacks it."""
    if "-DONEOP_CUDA=OFF" in os.environ.get("CMAKE_ARGS", ""):
        pytest.skip("needs a build with CUDA")
    files = importlib.metadata.files(f"nvidia-cuda-{name}")
    return next(file.locate() for file in files if file.name == name)


@pytest.fixture(scope="session")
def cuobjdump(nvcc):
    return nvidia_program("cuobjdump")


@pytest.fixture(scope="session")
def nvdisasm(nvcc):
    return nvidia_program("nvdisasm")
