"""The columns under ThreadSanitizer find planted races, and pass sound kernels."""

import functools
import json

import pytest
from places import FIXTURES, ROOT, built
from support import cli, place_of, uses_check

from oneop._core.project import Project

GALLERY = ROOT / "examples" / "gallery"

line_of = functools.partial(place_of, FIXTURES / "races" / "races.cc")


def cell_of(cells, folder, name, column):
    return cells(built(folder.name), [(name, column)], Project.read(folder))[0]


@uses_check
@pytest.mark.parametrize(
    ("name", "column", "words"),
    [
        ("no_barrier", "simulated", ["race", line_of("a write for every"), line_of("a read of")]),
        ("plain_add", "simulated", ["race", f"a write at {line_of('with other blocks')}"]),
        ("unwritten_shared", "simulated", ["sum[] is nan"]),
        ("skipped_barrier", "simulated", ["wait at a barrier or shuffle that the others skip"]),
        ("plain_store", "simulated", ["race", line_of("with other indices")]),
        ("plain_store", "threads", ["race", line_of("with other indices")]),
        ("plain_store", "eager", ["thread"]),
        ("plain_count", "threads", ["race", line_of("with other tasks")]),
        ("static_scratch", "threads", ["race", "races.cc"]),
    ],
)
def test_planted_races(cells, name, column, words):
    cell = cell_of(cells, FIXTURES / "races", name, column)
    assert cell.status == "failed"
    assert [word for word in words if word not in cell.reason] == [], cell.reason


@uses_check
@pytest.mark.parametrize(
    ("folder", "name", "column"),
    [
        (FIXTURES / "races", "sound", "simulated"),
        (FIXTURES / "races", "count", "threads"),
        (FIXTURES / "derived", "guarded", "simulated"),
        *((GALLERY, source.stem, "simulated") for source in sorted(GALLERY.glob("*.cc"))),
        (ROOT / "examples" / "rotated_nms", "rotated_nms", "simulated"),
        (FIXTURES / "lanes", "scatter_rows", "threads"),
        (FIXTURES / "lanes", "centre", "simulated"),
        (ROOT / "examples" / "lower_level", "transpose", "simulated"),
        (FIXTURES / "rows", "softmax", "simulated"),
        (FIXTURES / "rows", "mirror", "simulated"),
        (ROOT / "examples" / "rms_norm", "rms_norm", "simulated"),
        (ROOT / "examples" / "rms_norm", "rms_norm", "threads"),
    ],
)
def test_sound_kernels(cells, folder, name, column):
    cell = cell_of(cells, folder, name, column)
    assert (cell.status, cell.reason, cell.call) == ("passed", None, None)


def test_a_raw_kernel_is_served_by_its_reference_on_the_cpu():
    environment = {"ONEOP_NO_CUDA": "", "ONEOP_CUDA_ARCHITECTURES": "90-real"}
    done = cli("check", "--quick", "--json", ROOT / "examples" / "cuda_softmax", env=environment)
    cells = json.loads(done.stdout)["cells"]
    found = {cell["runtime"]: cell["reason"] or cell["status"] for cell in cells}
    assert found["simulated"].startswith("cannot be simulated")
    assert found["onnxruntime"].startswith("no CPU kernel")
    assert {found[name] for name in ("eager", "gradient", "compile", "portable")} == {"passed"}
