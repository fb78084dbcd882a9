"""The author's workflow: new, build, load, check, bench, info and pip install."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time

import pytest
from support import DATA, ROOT, cli, python, run

import oneop

USE = "import oneop, sys, torch; print(oneop.load(sys.argv[1]).square_plus(torch.zeros(1)).item())"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A new project, at a path that a shell would misread."""
    monkeypatch.setenv("ONEOP_CACHE", str(tmp_path / "the cache é"))
    path = tmp_path / 'Zoë\'s $(touch hacked) `ops` "x"' / "my_ops"
    cli("new", path)
    return path


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_new_build_check_bench_info(folder):
    library = folder / "build" / "libmy_ops.so"
    assert cli("build", folder).stdout == f"{library}\n"
    report = json.loads(cli("check", "--json", folder).stdout)
    assert report["passed"]
    statuses = {it["runtime"]: it["status"] for it in report["cells"]}
    assert statuses.pop("cuda") == "skipped"
    assert set(statuses.values()) == {"passed"}
    assert len(statuses) == 6
    assert re.search(r"square_plus.*\d\.\dx", cli("bench", folder, env={"COLUMNS": 200}).stdout)
    info = cli("info", library).stdout
    assert "CPU only" in info
    assert "b: float = 4.0" in info
    assert "CPU only" in cli("info", folder).stdout  # as ONEOP_NO_CUDA asks


def test_an_element_function_becomes_a_cuda_kernel(folder, cuobjdump):
    cuda = {"ONEOP_NO_CUDA": "", "ONEOP_CUDA_ARCHITECTURES": "90"}
    library = cli("build", folder, env=cuda).stdout.strip()
    assert "CPU and CUDA" in cli("info", library).stdout
    assert "PerElement" in run(cuobjdump, "--dump-elf-symbols", library).stdout
    assert python(USE, library).stdout == "1.0\n"  # with no driver
    assert not list(folder.parents[1].rglob("hacked"))
    edit(folder / "square_plus.cc", "ONEOP_FN ", "")
    assert "with ONEOP_FN" in cli("build", folder, env=cuda, check=False).stderr


def test_new_never_overwrites(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "reference.py").write_text("precious")
    assert "exists already" in cli("new", tmp_path / "mine", check=False).stderr
    assert [it.read_text() for it in (tmp_path / "mine").iterdir()] == ["precious"]
    for name in ("my.ops", "2d", "json", "torch"):
        assert "cannot name a library" in cli("new", tmp_path / name, check=False).stderr


def test_the_cache_under_interruption_concurrency_and_edits(folder, tmp_path):
    log, wrapper = tmp_path / "compiles", tmp_path / "c++"
    wrapper.write_text(f'#!/bin/sh\necho "$@" >> {log}\nexec c++ "$@"\n')
    wrapper.chmod(0o755)
    outside = tmp_path / "shared.h"
    outside.write_text("#define B 4\n")
    edit(
        folder / "square_plus.cc",
        "struct SquarePlus {\n  float b = 4",
        '#include "../../shared.h"\nstruct SquarePlus {\n  float b = B',
    )

    def start():
        command = [
            "env",
            f"CXX={wrapper}",
            sys.executable,
            "-c",
            "import oneop, sys; oneop.load(sys.argv[1])",
            folder,
        ]
        return subprocess.Popen(command, start_new_session=True)

    victim = start()
    while not log.exists() and victim.poll() is None:
        time.sleep(0.02)
    os.killpg(victim.pid, signal.SIGKILL)
    victim.wait()
    assert [it.wait() for it in [start() for _ in range(3)]] == [0, 0, 0]
    assert start().wait() == 0
    assert log.read_text().count("-shared") == 1

    outside.write_text("#define B 16\n")
    assert python(USE, folder, env={"CXX": wrapper}).stdout == "2.0\n"


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("square_plus.cc", "(T x) const", "(T x)", "mark its member functions const"),
        ("square_plus.cc", "element(", "forward(", "an operator needs a kernel"),
        ("square_plus.cc", "float b", "double b", "not a double"),
        (
            "square_plus.cc",
            "float b = 4;",
            "float b = 4; void shapes(const oneop::Shape& x, "
            "oneop::Shape& y) const { if (x[0] == 1) y = x; }",
            "cannot branch on an extent",
        ),
        ("square_plus.cc", "/ 2;", "/ two;", "square_plus.cc:13"),
        (
            "square_plus.cc",
            '.input("x")',
            '.input("x").input("z")',
            "element() takes 1 tensors, but must take 2",
        ),
        ("square_plus.cc", "ONEOP_REGISTER", "//", "add one with ONEOP_REGISTER"),
        ("reference.py", "return (", "return ((", "reference.py"),
        ("pyproject.toml", "link_flags = []", 'link_flags = "-lm"', "cannot use link_flags"),
        ("pyproject.toml", '"my_ops"  #', '"a\\"); evil(" #', "cannot name a library"),
    ],
)
def test_common_mistakes_get_a_short_message(folder, file, old, new, message):
    edit(folder / file, old, new)
    done = cli("build", folder, check=False)
    assert done.returncode == 1
    assert message in done.stderr
    assert len(done.stderr.splitlines()) <= 6


def test_a_mistyped_cuda_compiler_is_an_error(folder, monkeypatch):
    monkeypatch.delenv("ONEOP_NO_CUDA", raising=False)
    monkeypatch.setenv("CUDACXX", "nvvc")
    assert "CUDACXX: nvvc was not found" in cli("build", folder, check=False).stderr


def test_pip_install_gives_typed_functions(folder, tmp_path):
    site = tmp_path / "site"
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--target",
        site,
        ".",
        cwd=folder,
    )
    assert "def square_plus(\n    x: Tensor" in (site / "my_ops" / "__init__.pyi").read_text()
    source = """
        import my_ops, pickle, torch
        from my_ops import square_plus
        assert pickle.loads(pickle.dumps(square_plus)) is square_plus
        print(square_plus(torch.zeros(1), b=16).item(), square_plus.__doc__.splitlines()[0])
    """
    assert python(source, env={"PYTHONPATH": site}, cwd=tmp_path).stdout == "2.0 A smooth ReLU.\n"


def test_check_finds_planted_faults():
    done = cli("check", "--quick", "--json", DATA / "faults", check=False)
    assert done.returncode == 1
    failed = {
        it["operator"]: it for it in json.loads(done.stdout)["cells"] if it["status"] == "failed"
    }
    expected = {
        "wrong_shape": ("eager", "[50], expected torch.float32 [67]", "float32[67]"),
        "wrong_gradient": ("gradient", "grad_x[0] is", "float32[1]"),
        "unwritten": ("eager", "leaves element 64 of y unwritten", "float32[67]"),
        "overrun": ("eager", "writes past the end of y", "float32[1]"),
        "ignores_strides": ("eager", "y[", "float32[3] strides (2,)"),
        "crashes": ("eager", "crashed with SIGSEGV", "float32[3]"),
    }
    assert failed.keys() == expected.keys()
    for name, (runtime, reason, call) in expected.items():
        assert (failed[name]["runtime"], failed[name]["call"]) == (
            runtime,
            f"{name}({call})",
        )
        assert reason in failed[name]["reason"]


def test_check_passes_the_built_in_operators():
    cells = json.loads(cli("check", "--quick", "--json").stdout)["cells"]
    assert {it["status"] for it in cells if it["runtime"] != "cuda"} == {"passed"}


@pytest.mark.parametrize("command", ["build", "check", "bench", "info", "verify", "view", "ascend"])
def test_bad_files_get_one_line(command, tmp_path):
    shutil.copy(ROOT / "README.md", tmp_path / "text")
    whole = (
        oneop.library_path()
        if command not in ("verify", "view")
        else DATA / "stored" / "0.1.0.onnx"
    )
    with open(whole, "rb") as file:  # noqa: PTH123
        content = file.read()
    (tmp_path / "truncated").write_bytes(content[: len(content) // 2])
    (tmp_path / "empty").touch()
    (tmp_path / "folder").mkdir()
    for name in ("missing", "text", "truncated", "empty", "folder"):
        done = cli(command, name, check=False, cwd=tmp_path, timeout=120)
        assert done.returncode == 1
        assert re.fullmatch(rf"oneop: .*{name}: .+\n", done.stderr)
