"""oneop in new environments outside the checkout. `make test-install` runs this."""

import shutil
import sys
import zipfile

import pytest
from support import DATA, ROOT, blocks, run

pytestmark = pytest.mark.install
# To spare three long CUDA builds. `make test` covers the build with nvcc.
CPU_ONLY = {"CMAKE_ARGS": "-DONEOP_CUDA=OFF"}


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(
        sys.executable,
        "-c",
        f"import scikit_build_core.build as b; b.build_sdist({str(folder)!r})",
        cwd=ROOT,
    )
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, ROOT, env=CPU_ONLY)
    return {"wheel": next(folder.glob("*.whl")), "sdist": next(folder.glob("*.tar.gz"))}


def environment(folder, requirement):
    run(sys.executable, "-m", "venv", folder / "venv")
    run(folder / "venv/bin/pip", "install", "--no-compile", requirement, env=CPU_ONLY, cwd=folder)
    return folder / "venv" / "bin"


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_the_readme_and_the_authors_workflow(source, dist, tmp_path):
    # pip 23 takes extras only with a URL that names a host.
    url = f"git+file://localhost{ROOT}" if source == "git" else dist[source].as_uri()
    programs = environment(tmp_path, f"oneop[onnx] @ {url}")
    for command in (["new"], ["build"], ["check", "--quick"]):
        run(programs / "oneop", *command, "my_ops", cwd=tmp_path)
    run(programs / "python", "-c", "\n".join(blocks("README.md", "python")), cwd=tmp_path)
    shutil.rmtree(programs.parent)  # gigabytes


def test_onnxruntime_alone(dist, tmp_path):
    programs = environment(tmp_path, f"oneop[onnxruntime] @ {dist['wheel'].as_uri()}")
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


def test_the_wheel_carries_the_licences(dist):
    names = zipfile.ZipFile(dist["wheel"]).namelist()
    assert all(
        f"oneop/licenses/{it}/LICENSE" in names for it in ("highway", "torch", "onnxruntime")
    )
    assert any(it.endswith("licenses/NOTICE") for it in names)
    assert "-py3-none-" in dist["wheel"].name
