"""Installs the Windows wheels under Wine, and runs tests/installed there."""

import os
import sys

import machines
import pytest
import torch
from places import ROOT
from support import run

pytestmark = pytest.mark.windows


def test_the_wheels(tmp_path):
    run(sys.executable, ROOT / "tools" / "make_kit.py", tmp_path, "windows-x86_64")
    wheels = sorted(tmp_path.glob("*.whl"))
    assert [wheel.name.split("-")[::4] for wheel in wheels] == [
        ["gallery", "win_amd64.whl"],
        ["oneop", "win_amd64.whl"],
    ]
    windows = machines.windows()
    wanted = f"oneop[onnx,compiler] @ {wheels[1].as_uri()}"
    windows.install(wanted, f"torch=={torch.__version__.partition('+')[0]}", "pip", "pytest")
    windows.adapt_zig()
    # Only its own pip makes the commands that a package has.
    platform = "--platform=win_amd64", "--only-binary=:all:", "--dest", tmp_path
    run(sys.executable, "-m", "pip", "download", "--quiet", *platform, "cmake", "ninja")
    every = map(windows.path, tmp_path.glob("*.whl"))
    windows.run("-m", "pip", "install", "--no-index", "--no-deps", "--force-reinstall", *every)

    tests, kit = windows.path(ROOT / "tests" / "installed"), windows.path(tmp_path)
    only = os.environ.get("ONLY", "")
    report = windows.run("-m", "pytest", tests, f"--kit={kit}", "-q", "-k", only, cwd=tmp_path)
    print(report)
    assert " passed" in report and "skipped" not in report
