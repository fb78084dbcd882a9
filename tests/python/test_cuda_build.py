"""What CUDA code shows without being run: its machine code, and how it is built."""

import os
import platform
import re

import pytest
from support import ROOT, cli, edit, python, run, value_at_zero

import oneop

ONE_GPU = {"ONEOP_NO_CUDA": "", "ONEOP_CUDA_ARCHITECTURES": "90-real"}


def architectures(cuobjdump, library):
    listing = run(cuobjdump, "--list-elf", "--list-ptx", library).stdout
    return set(re.findall(r"sm_(\w+\.(?:cubin|ptx))", listing))


def demangled(text):
    return run("c++filt", input=text).stdout


def test_it_carries_code_for_each_usual_gpu_and_ptx_for_the_newest(cuobjdump, nvcc):
    if os.environ.get("ONEOP_CUDA_ARCHITECTURES"):
        pytest.skip("needs a build for the default architectures")
    known = re.findall(r"\d+", run(nvcc, "--list-gpu-code").stdout)
    usual = ["75", "80", *["87"] * (platform.machine() == "aarch64"), "90", "100", "120"]
    usual = [number for number in usual if number in known]
    expected = {*(f"{number}.cubin" for number in usual), f"{usual[-1]}.ptx"}
    assert architectures(cuobjdump, oneop.library_path()) == expected


def test_the_build_fails_if_a_kernel_spills_registers(cuobjdump):
    commands = (ROOT / "build" / "wheel" / "compile_commands.json").read_text()
    assert "--warn-on-spills,--warning-as-error" in commands


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")
def test_cpu_code_that_passes_through_nvcc_still_fuses_its_exponentials(cuobjdump):
    code = run("objdump", "-d", ROOT / "build/wheel/CMakeFiles/oneop.dir/ops/lltm/lltm.cc.o").stdout
    assert re.search(r"vfmadd\w+ps .*%ymm", code)
    assert re.search(r"vfmadd\w+ps .*%zmm", code)


@pytest.fixture(scope="module")
def cubins(cuobjdump, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cubins")
    run(cuobjdump, "--extract-elf", "all", oneop.library_path(), cwd=folder)
    return sorted(folder.iterdir())


def test_nearest_and_linear_warps_fit_in_64_registers(cuobjdump):
    usage = run(cuobjdump, "--dump-resource-usage", oneop.library_path()).stdout
    registers = re.findall(r"\bForward<[^<>]*, [12]>.*\s+REG:(\d+)", demangled(usage))
    assert len(registers) >= 12
    assert max(map(int, registers)) <= 64


def test_no_double_precision_for_each_pixel_unless_the_data_is_float64(cubins, nvdisasm):
    """A tile's set-up and the exact sampler are functions of their own, which follow the body."""
    counts = {}
    for cubin in cubins:
        if ".sm_90." in cubin.name and b"4warp3gpu" in cubin.read_bytes():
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


def test_an_element_function_becomes_a_cuda_kernel(folder, cuobjdump):
    cuda = ONE_GPU | {"ONEOP_CUDA_ARCHITECTURES": "90a-real"}
    library = cli("build", folder, env=cuda).stdout.strip()
    assert "CPU and CUDA" in cli("info", library).stdout
    assert architectures(cuobjdump, library) == {"90a.cubin"}
    assert "PerElement" in run(cuobjdump, "--dump-elf-symbols", library).stdout
    assert value_at_zero(library) == 1  # with no driver
    assert not list(folder.parents[1].rglob("hacked"))
    edit(folder / "square_plus.cc", "ONEOP_FN ", "")
    assert "with ONEOP_FN" in cli("build", folder, env=cuda, check=False).stderr


def test_flags_and_an_operator_registered_through_a_header(folder, cuobjdump):
    (folder / "square_plus.cc").rename(folder / "body.h")
    (folder / "entry.cc").write_text(
        '#include "body.h"\n#if !defined(FOR_BOTH) || !defined(FOR_NVCC)\n#error\n#endif\n'
    )
    (folder / "plain.cc").write_text("// ONEOP_REGISTER\n#ifdef __CUDACC__\n#error\n#endif\n")
    flags = '["-Wall", "-Wextra", "-pedantic", "-DFOR_BOTH"]'
    edit(folder / "pyproject.toml", "compile_flags = []", f"compile_flags = {flags}")
    edit(folder / "pyproject.toml", "cuda_flags = []", 'cuda_flags = ["-DFOR_NVCC", "-lineinfo"]')
    assert "CPU and CUDA" in cli("info", folder, env=ONE_GPU).stdout


def test_a_lambda_in_for_each_builds_and_a_launch_without_a_driver_is_explained(folder, nvcc):
    kernel = """template <class T>
  void cpu(const oneop::Context& context, oneop::In<T>, oneop::Out<T> y) const {
    oneop::for_each(context, y.count(), 1, [&](int64_t i) { y.data[i] = 7.0F; });
  }
  template <class T>"""
    edit(folder / "square_plus.cc", "template <class T>", kernel)
    library = cli("build", folder, env=ONE_GPU).stdout.strip()
    assert value_at_zero(library) == 7
    launch = """
        import ctypes, pathlib, sys
        from oneop._core import abi, files
        operator = files.LibraryFile(pathlib.Path(sys.argv[1])).operators["square_plus"]
        tensor = ctypes.pointer(abi.Tensor(16, 1, 1, (1,), (1,)))
        operator.call("run", [4.0], inputs=tensor, outputs=tensor, context=abi.Context(device=1))
    """
    words = python(launch, library, env={"CUDA_VISIBLE_DEVICES": ""}, check=False).stderr
    assert re.search(
        r"built with CUDA \d+\.\d, and there is no NVIDIA driver|no CUDA-capable", words
    )


def test_an_old_nvcc_is_named_with_the_cure(folder, tmp_path):
    old = tmp_path / "nvcc"
    old.write_text("#!/bin/sh\necho 'Cuda compilation tools, release 11.2, V11.2.152'\n")
    old.chmod(0o755)
    words = cli("build", folder, env=ONE_GPU | {"CUDACXX": old}, check=False).stderr
    assert "is CUDA 11.2, and oneop needs 11.8 or later" in words
    assert "--no-cuda" in words


def test_a_mistyped_cuda_compiler_is_an_error(folder, monkeypatch):
    monkeypatch.delenv("ONEOP_NO_CUDA", raising=False)
    monkeypatch.setenv("CUDACXX", "nvvc")
    assert "CUDACXX: nvvc was not found" in cli("build", folder, check=False).stderr
