"""What the built-in CUDA kernels show without being run."""

import platform
import re
import zipfile

import pytest
from gpu_code import architectures, kernels_over_budget, usual_architectures
from places import BUILD
from support import build_wheel, run

import oneop

CROWDED = """
__global__ void crowded(float* data) {
  float live[80];
  _Pragma("unroll") for (int i = 0; i < 80; ++i) live[i] = data[i * threadIdx.x];
  for (int round = 0; round < data[0]; ++round) {
    _Pragma("unroll") for (int i = 0; i < 80; ++i) live[i] = live[i] * live[(i + 1) % 80] + round;
  }
  _Pragma("unroll") for (int i = 0; i < 80; ++i) data[i] = live[i];
}
"""


def demangled(text):
    return run("c++filt", input=text).stdout


@pytest.fixture(
    scope="module", params=["checkout", pytest.param("wheel", marks=pytest.mark.release)]
)
def library(request, cuobjdump, tmp_path_factory):
    """The checkout's own, and the one that `make wheel` gives for every usual GPU."""
    if request.param == "checkout":
        return oneop.library_path()
    folder = tmp_path_factory.mktemp("dist")
    wheel = build_wheel(folder, architectures="")
    return zipfile.ZipFile(wheel).extract("oneop/lib/liboneop.so", folder)


@pytest.mark.release
@pytest.mark.parametrize("library", ["wheel"], indirect=True)
def test_the_wheel_serves_every_usual_gpu(library, cuobjdump, nvcc):
    assert architectures(cuobjdump, library) == usual_architectures(nvcc)


def spills(cuobjdump, path):
    """The assembler notes each instruction that spills a register, or refills one."""
    return run(cuobjdump, "--dump-elf", path).stdout.count("SpillRefill")


def test_no_kernel_spills_registers(library, cuobjdump, nvcc, tmp_path):
    (tmp_path / "crowded.cu").write_text(CROWDED)
    run(nvcc, "-cubin", "-maxrregcount=32", "crowded.cu", cwd=tmp_path)
    assert spills(cuobjdump, tmp_path / "crowded.cubin") > 0
    assert architectures(cuobjdump, library)
    assert spills(cuobjdump, library) == 0


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")
def test_cpu_code_that_passes_through_nvcc_still_fuses_its_exponentials(cuobjdump):
    code = run("objdump", "-d", BUILD / "CMakeFiles/oneop.dir/ops/lltm/lltm.cc.o").stdout
    assert re.search(r"vfmadd\w+ps .*%ymm", code)
    assert re.search(r"vfmadd\w+ps .*%zmm", code)


@pytest.fixture(scope="module")
def cubins(library, cuobjdump, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cubins")
    run(cuobjdump, "--extract-elf", "all", library, cwd=folder)
    return sorted(folder.glob("*.sm_90.*")) or sorted(folder.iterdir())  # on another GPU's machine


def test_nearest_and_linear_warps_fit_in_64_registers(library, cuobjdump):
    usage = run(cuobjdump, "--dump-resource-usage", library).stdout
    registers = re.findall(r"\bForward<[^<>]*, [12]>.*\s+REG:(\d+)", demangled(usage))
    assert len(registers) >= 12
    assert max(map(int, registers)) <= 64


def test_each_kernel_keeps_to_its_registers(library, cuobjdump):
    if "90.cubin" not in architectures(cuobjdump, library):
        pytest.skip("needs a build for sm_90")
    over, held = kernels_over_budget(cuobjdump, library)
    assert over == {}
    assert held > 50


def test_no_double_precision_for_each_pixel_unless_the_data_is_float64(cubins, nvdisasm):
    """A tile's set-up and the exact sampler are functions of their own, which follow the body."""
    counts = {}
    for cubin in cubins:
        if b"4warp3gpu" in cubin.read_bytes():
            code = run(nvdisasm, "--print-code", cubin).stdout
            for name, body in re.findall(
                r"(?ms)^\.text\.(\w+):$(.*?)^(?:\$|//--)", code + "\n//--"
            ):
                counts[demangled(name)] = len(re.findall(r"\bD(?:ADD|MUL|FMA|SETP)\b", body))
    # What is left works once for each matrix, or only in deterministic mode.
    for_pixels = [
        name for name in counts if re.search(r"::(Forward|Scatter|MatrixPartials)\b", name)
    ]
    assert len(for_pixels) >= 18 + 12 + 8
    offenders = [name for name in for_pixels if counts[name] > 0]
    assert offenders == [name for name in for_pixels if "::Forward<double" in name]
