"""The author's workflow: new, build, load, check, bench and info."""

import json
import re
import shutil

import pytest
from places import ROOT, STORED
from support import cli, edit, value_at_zero

import oneop


def test_new_build_check_bench_info(folder):
    library = folder / "build" / "libmy_ops.so"
    assert cli("build", folder).stdout == f"{library}\n"
    edit(folder / "square_plus.cc", "b = 4", "b = 16")
    report = json.loads(cli("check", "--json", folder).stdout)
    assert value_at_zero(library) == 2  # the file holds what was checked
    assert report["passed"]
    statuses = {cell["runtime"]: cell["status"] for cell in report["cells"]}
    assert statuses.pop("cuda") == "skipped"
    assert set(statuses.values()) == {"passed"}
    assert len(statuses) == 11  # with the two under ThreadSanitizer, which need no nvcc
    edit(
        folder / "square_plus.cc",
        "float b",
        "using Types = oneop::Types<float, oneop::Half>;\nfloat b",
    )
    times = cli("bench", folder).stdout
    rows = re.findall(r"(float\d+) +│ (forward|\+ backward) +(?:│ [\d.]+ .s +){4}│ [\d.]+x", times)
    assert rows == [
        (dtype, way) for dtype in ("float32", "float16") for way in ("forward", "+ backward")
    ]
    assert re.search(r"square_plus\(x\[\d{4}, \d{3}\], b=16.0\) -> y\[", times)
    assert "loops all vectorised" in times
    info = cli("info", library).stdout
    assert "CPU only" in info
    assert "b: float = 16.0" in info
    assert "CPU only" in cli("info", folder).stdout  # as ONEOP_NO_CUDA asks


def test_new_never_overwrites(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "reference.py").write_text("precious")
    assert "exists already" in cli("new", tmp_path / "mine", check=False).stderr
    assert [file.read_text() for file in (tmp_path / "mine").iterdir()] == ["precious"]
    for name in ("my.ops", "2d", "json", "torch"):
        assert "cannot name a library" in cli("new", tmp_path / name, check=False).stderr


@pytest.mark.parametrize("command", ["build", "check", "bench", "info", "verify", "view", "ascend"])
def test_bad_files_get_one_line(command, tmp_path):
    shutil.copy(ROOT / "README.md", tmp_path / "text")
    whole = (
        oneop.library_path()
        if command not in ("verify", "view")
        else STORED / "0.1.0" / "everything.onnx"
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
