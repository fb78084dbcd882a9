"""Tests of the installed wheels, on any system. tools/make_kit.py writes the folder of --kit."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def pytest_addoption(parser):
    parser.addoption("--kit", type=Path, required=True, help="the folder that has gallery.pt")


@pytest.fixture
def place(tmp_path):
    path = tmp_path / "Zoë's 文件 (2)"
    path.mkdir()
    return path


@pytest.fixture
def python(place):
    """Runs this Python there, and gives all that it wrote."""

    def run(*arguments, fails=False, utf8=True):
        done = subprocess.run(
            [sys.executable, "-X", f"utf8={utf8:d}", *map(str, arguments)],
            cwd=place,
            input="",
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        assert (done.returncode != 0) == fails, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout + done.stderr

    return run


@pytest.fixture
def listings():
    def of(page):
        return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)

    return of
