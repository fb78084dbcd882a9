"""oneop in new environments outside the checkout. `make test-install` runs this."""

import os
import shutil
import sys
import tempfile
import zipfile

import pytest
from places import ROOT, STORED
from support import blocks, build_wheel, run

pytestmark = pytest.mark.install
ONE_GPU = "90"
needs_the_wheel = pytest.mark.xdist_group("wheel")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build_wheel(tmp_path_factory.mktemp("dist"), ONE_GPU)


def environment(folder, *arguments, installer=None):
    run(sys.executable, "-m", "venv", folder / "venv")
    programs = folder / "venv" / "bin"
    variables = {
        "ONEOP_CUDA_ARCHITECTURES": ONE_GPU,
        "VIRTUAL_ENV": programs.parent,
        "CCACHE_BASEDIR": tempfile.gettempdir(),  # where pip builds
        "CXX": os.environ.get("CXX", "c++"),  # the cache goes by its name, and pip would say g++
    }
    run(*installer or [programs / "pip"], "install", *arguments, env=variables, cwd=folder)
    return programs


@needs_the_wheel
def test_the_readme_and_the_authors_workflow(wheel, tmp_path):
    programs = environment(tmp_path, f"oneop[onnx] @ {wheel.as_uri()}", installer=["uv", "pip"])
    info = run(programs / "oneop", "info").stdout
    assert str(programs.parent) in info
    assert ("CPU and CUDA" in info) == bool(shutil.which("nvcc"))
    for command in (["new"], ["build"], ["check", "--quick"]):
        run(programs / "oneop", *command, "my_ops", cwd=tmp_path)
    run(programs / "python", "-c", "\n".join(blocks("README.md", "python")), cwd=tmp_path)
    shutil.rmtree(programs.parent)  # gigabytes


def test_from_git_with_no_runtime(tmp_path):
    # With the checkout's own layout, a compiler cache has these objects already.
    layout = "-Cbuild-dir=build/dev", "-Ccmake.args=-DONEOP_HEADERS=build/headers"
    programs = environment(tmp_path, *layout, f"git+file://localhost{ROOT}")
    for command in (["new"], ["build", "--wheel", "dist"]):
        run(programs / "oneop", *command, "my_ops", cwd=tmp_path)
    run(programs / "pip", "install", "--no-index", "--find-links=dist", "my_ops", cwd=tmp_path)
    path = run(
        programs / "python", "-I", "-c", "import my_ops; print(my_ops.library_path())"
    ).stdout
    assert "square_plus(" in run(programs / "oneop", "info", path.strip()).stdout


@needs_the_wheel
def test_onnxruntime_alone(wheel, tmp_path):
    programs = environment(tmp_path, f"oneop[onnxruntime] @ {wheel.as_uri()}")
    source = """
import importlib.util, sys, numpy, oneop
assert not importlib.util.find_spec("torch") and not importlib.util.find_spec("onnx")
quads = numpy.float32([[[0, 0], [11, 0], [11, 5], [0, 5]]] * 3)
feeds = {"frames": numpy.full((2, 16, 16, 3), 180, "B"), "quads": quads}
feeds |= {"index": numpy.zeros(3, "q"), "matrix": numpy.eye(3, dtype="f")}
print(oneop.onnx.session(sys.argv[1]).run(None, feeds)[0].mean().round(3))
"""
    assert (
        run(
            programs / "python", "-c", source, STORED / "0.1.0" / "everything.onnx", cwd=tmp_path
        ).stdout
        == "1.0\n"
    )


@needs_the_wheel
def test_the_wheel_carries_the_licences(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert all(
        f"oneop/licenses/{licensed}/LICENSE" in names
        for licensed in ("highway", "torch", "onnxruntime", "jax")
    )
    assert any(name.endswith("licenses/NOTICE") for name in names)
    assert "-py3-none-manylinux_2_28_" in wheel.name
