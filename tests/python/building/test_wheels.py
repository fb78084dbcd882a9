"""An author's library as a Python distribution."""

import importlib.metadata
import sys
import zipfile

import pytest
from support import cli, edit, pip_install, python, run

USE = """
    import site, sys
    site.addsitedir(sys.argv[1])
    import my_ops, my_ops.layers, pickle, torch
    from my_ops import square_plus
    assert pickle.loads(pickle.dumps(square_plus)) is square_plus
    print(my_ops.layers.twice(torch.zeros(1)).item(), square_plus.__doc__.splitlines()[0])
"""


@pytest.fixture
def project(folder):
    (folder / "python").mkdir()
    (folder / "python" / "layers.py").write_text(
        "import my_ops\ndef twice(x):\n    return 2 * my_ops.square_plus(x)\n"
    )
    (folder / "LICENSE").write_text("Mine.")
    return folder


def test_pip_install_gives_typed_functions(project, tmp_path):
    site = pip_install(project, tmp_path / "site")
    assert "def square_plus(\n    x: Tensor" in (site / "my_ops" / "__init__.pyi").read_text()
    assert python(USE, site).stdout == "2.0 A smooth ReLU.\n"


def test_an_editable_install_follows_the_folder(project, tmp_path):
    site = pip_install(project, tmp_path / "site", "--editable")
    edit(project / "square_plus.cc", "b = 4", "b = 16")
    edit(project / "python" / "layers.py", "2 *", "10 *")
    assert python(USE, site).stdout == "20.0 A smooth ReLU.\n"


def test_python_m_build_makes_a_wheel_from_a_source_distribution(project, tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", project)
    assert [path.name for path in (tmp_path / "dist").glob("*.gz")] == ["my_ops-0.1.0.tar.gz"]
    (wheel,) = (tmp_path / "dist").glob("my_ops-0.1.0-py3-none-linux_*.whl")
    archive = zipfile.ZipFile(wheel)
    assert archive.read("my_ops-0.1.0.dist-info/licenses/LICENSE") == b"Mine."
    pin = f"Requires-Dist: oneop>={importlib.metadata.version('oneop')}\n"
    assert pin in archive.read("my_ops-0.1.0.dist-info/METADATA").decode()
    assert python(USE, pip_install(wheel, tmp_path / "site")).stdout == "2.0 A smooth ReLU.\n"


def test_an_operator_may_not_hide_the_modules_own_function(folder, tmp_path):
    edit(folder / "square_plus.cc", '"square_plus"', '"library_path"')
    refusal = cli("build", folder, "--wheel", tmp_path, check=False).stderr
    assert "my_ops::library_path: a wheel has a function of that name" in refusal


@pytest.mark.install
def test_a_manylinux_wheel_loads_against_an_old_libstdcxx(tmp_path):
    """The C++ library is GCC 8's, as on RHEL 8. A usual build shows that the trial can fail."""
    fetch = """
        import asyncio, os, sys, rattler
        async def main():
            records = await rattler.solve(["conda-forge"], ["libstdcxx-ng 8.*"])
            await rattler.install(records, sys.argv[1], show_progress=False)
        asyncio.run(main())
        os._exit(0)
    """
    python(fetch, tmp_path / "old")
    folder = tmp_path / "my_ops"
    cli("new", folder)
    wheel = cli("build", folder, "--manylinux", "--wheel", tmp_path).stdout.strip()
    assert "manylinux_2_28" in wheel
    portable = zipfile.ZipFile(wheel).extract("my_ops/libmy_ops.so", tmp_path)
    usual = cli("build", folder).stdout.strip()
    old = {"LD_PRELOAD": tmp_path / "old" / "lib" / "libstdc++.so.6"}
    assert "square_plus(" in cli("info", portable, env=old).stdout
    assert "GLIBCXX" in cli("info", usual, env=old, check=False).stderr
