"""oneop in new environments outside the checkout. `make test-install` runs this."""

import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from support import DATA, ROOT, blocks, run

pytestmark = pytest.mark.install
# To spare long CUDA builds. `make test` covers the build with nvcc.
CPU_ONLY = {"CMAKE_ARGS": "-DONEOP_CUDA=OFF"}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """What `make wheel` gives, which it builds from a source distribution."""
    command = [sys.executable, ROOT / "tools" / "build_wheel.py", tmp_path_factory.mktemp("dist")]
    return Path(run(*command, env=CPU_ONLY).stdout.strip())


def environment(folder, requirement):
    run(sys.executable, "-m", "venv", folder / "venv")
    run(folder / "venv/bin/pip", "install", "--no-compile", requirement, env=CPU_ONLY, cwd=folder)
    return folder / "venv" / "bin"


def test_the_readme_and_the_authors_workflow(wheel, tmp_path):
    programs = environment(tmp_path, f"oneop[onnx] @ {wheel.as_uri()}")
    for command in (["new"], ["build"], ["check", "--quick"]):
        run(programs / "oneop", *command, "my_ops", cwd=tmp_path)
    run(programs / "python", "-c", "\n".join(blocks("README.md", "python")), cwd=tmp_path)
    shutil.rmtree(programs.parent)  # gigabytes


def test_from_git_with_no_runtime(tmp_path):
    programs = environment(tmp_path, f"git+file://localhost{ROOT}")
    for command in (["new"], ["build", "--wheel", "dist"]):
        run(programs / "oneop", *command, "my_ops", cwd=tmp_path)
    run(programs / "pip", "install", "--no-index", "--find-links=dist", "my_ops", cwd=tmp_path)
    path = run(
        programs / "python", "-I", "-c", "import my_ops; print(my_ops.library_path())"
    ).stdout
    assert "square_plus(" in run(programs / "oneop", "info", path.strip()).stdout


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
        run(programs / "python", "-c", source, DATA / "stored" / "0.1.0.onnx", cwd=tmp_path).stdout
        == "1.0\n"
    )


def test_the_wheel_carries_the_licences(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert all(
        f"oneop/licenses/{licensed}/LICENSE" in names
        for licensed in ("highway", "torch", "onnxruntime", "jax")
    )
    assert any(name.endswith("licenses/NOTICE") for name in names)
    assert "-py3-none-manylinux_2_28_" in wheel.name
