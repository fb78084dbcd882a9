"""Fixtures for all the tests."""

import importlib.metadata
import os
import shutil
import sys
from pathlib import Path

import pytest
import quick_exports  # noqa: F401
import torch
from places import ROOT, built

import oneop
from oneop._build import build, new
from oneop._check import columns, report

# What the tests build is kept between runs, and out of the user's own cache.
os.environ.setdefault("ONEOP_CACHE", str(ROOT / "build" / "test-cache"))
os.environ.setdefault("ONEOP_NO_CUDA", "1")
# Where `make` has found ccache, it may keep the object of a source that a test has just written.
os.environ["CCACHE_SLOPPINESS"] = "pch_defines,time_macros,include_file_ctime,include_file_mtime"
# ONNX Runtime queues a report of each failed call, which would look like a leak.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # OpenVINO then reports nothing
# Inductor would start a pool of processes, and compile trial programs for each new cache.
os.environ |= {"TORCHINDUCTOR_COMPILE_THREADS": "1", "TORCHINDUCTOR_VEC_ISA_OK": "1"}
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
    monkeypatch.setenv("ONEOP_CACHE", str(tmp_path / "caché"))
    path = tmp_path / 'Zoë\'s $(touch hacked) `ops` "x"' / "my_ops"
    new.create(path)
    return path


@pytest.fixture(scope="session")
def features():
    """A user's library that exercises what the built-in operators do not."""
    return oneop.load(built("features"))


@pytest.fixture(scope="session")
def grown():
    """Another, with appended arguments, batch axes and mutation."""
    return oneop.load(built("grown"))


@pytest.fixture(scope="session")
def cells():
    """Gives the cells of `oneop check --quick` for a library file, from one process for all."""
    with report.worker(
        [sys.executable, Path(__file__).with_name("helpers") / "check_worker.py"]
    ) as ask:

        def found(library, order=None, project=None, **options):
            library = Path(os.fspath(library))
            if order is None:
                _, operators = build.describe(library, [sys.executable])
                keys = [key for key in columns.TITLES if key not in columns.SANITIZED]
                order = report.chosen(operators, keys, ())
            request = report.Request(library, library, project, quick=True, **options)
            return list(report.verdicts(request, order, ask))

        yield found


@pytest.fixture(scope="session")
def check(cells):
    """Checks a library in which no cell may fail, and gives the column of each that passed."""

    def passed(library):
        found = cells(library)
        assert [cell for cell in found if cell.status == "failed"] == []
        return [cell.runtime for cell in found if cell.status == "passed"]

    return passed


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
