"""The CUDA simulator finds planted faults, and passes sound kernels."""

import functools
import json

import pytest
from places import FIXTURES, ROOT, built
from support import cli, place_of

import oneop
from oneop._build import build
from oneop._check import cases
from oneop._check.cuda_checks import CudaChecks
from oneop._core.project import Project
from oneop._core.toolchain import Toolchain
from oneop._hosts.torch.binding import binding_of
from oneop._hosts.torch.compare import MismatchError


def simulate(folder, name):
    function, binding = getattr(oneop.load(built(folder.name)), name), binding_of(folder.name, name)
    library = build.build(Project.read(folder), Toolchain.find(cuda=False, variant="simulate"))
    return CudaChecks(binding, function, cases.for_operator(binding), True, print).simulated(
        library
    )


line_of = functools.partial(place_of, FIXTURES / "races" / "races.cc")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("no_barrier", ["race", line_of("a write for every"), line_of("a read of them")]),
        ("plain_add", ["race", f"a write at {line_of('shared with other')}"]),
        ("unwritten_shared", ["sum[] is nan"]),
        ("skipped_barrier", ["wait at a barrier or shuffle that the others skip"]),
    ],
)
def test_planted_faults(name, words):
    with pytest.raises(MismatchError) as caught:
        simulate(FIXTURES / "races", name)
    assert [word for word in words if word not in str(caught.value)] == [], caught.value


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        (FIXTURES / "races", "sound"),
        (FIXTURES / "derived", "guarded"),
        (FIXTURES / "rows", "softmax"),
        (FIXTURES / "rows", "mirror"),
        (ROOT / "examples" / "rms_norm", "rms_norm"),
    ],
)
def test_sound_kernels(folder, name):
    assert simulate(folder, name) < 0.1


def columns(folder):
    environment = {"ONEOP_NO_CUDA": "", "ONEOP_CUDA_ARCHITECTURES": "90-real"}
    cells = json.loads(cli("check", "--quick", "--json", folder, env=environment).stdout)["cells"]
    return {cell["runtime"]: cell["reason"] or cell["status"] for cell in cells}


def test_check_has_the_column(tmp_path):
    cli("new", tmp_path / "simulated")
    assert columns(tmp_path / "simulated")["simulated"] == "passed"


def test_a_raw_kernel_is_served_by_its_reference_on_the_cpu():
    found = columns(ROOT / "examples" / "cuda_softmax")
    assert found["simulated"].startswith("cannot be simulated")
    assert found["onnxruntime"].startswith("no CPU kernel")
    assert {found[name] for name in ("eager", "gradient", "compile", "portable")} == {"passed"}
