"""How an author's CUDA kernels are built."""

import os
import re
import shutil

import pytest
from gpu_code import architectures, usual_architectures
from support import cli, cmake, edit, python, run, value_at_zero

from oneop._build.cmake import present_gpus

ONE_GPU = {"ONEOP_NO_CUDA": "", "ONEOP_CUDA_ARCHITECTURES": "90-real"}


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    """Sets what nvidia-smi prints. It fails if that starts with "Failed"."""

    def set_listing(listing):
        program = tmp_path / "programs" / "nvidia-smi"
        program.parent.mkdir()
        program.write_text(
            f"#!/bin/sh\necho '{listing}'\nexit {int(listing.startswith('Failed'))}\n"
        )
        program.chmod(0o755)
        monkeypatch.setenv("PATH", str(program.parent), prepend=os.pathsep)

    return set_listing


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


def test_build_serves_every_usual_gpu_and_load_only_this_machines(folder, cuobjdump, nvcc, gpus):
    gpus("8.6")
    default = {"ONEOP_NO_CUDA": "", "ONEOP_CUDA_ARCHITECTURES": ""}
    edit(folder / "square_plus.cc", "float b", "using Types = oneop::Types<float>;\nfloat b")
    shipped = cli("build", folder, env=default).stdout.strip()
    assert architectures(cuobjdump, shipped) == usual_architectures(nvcc)
    source = "import oneop, os, sys; print(os.fspath(oneop.load(sys.argv[1])))"
    loaded = python(source, folder, env=default).stdout.strip()
    assert architectures(cuobjdump, loaded) == {"86.cubin"}


@pytest.mark.parametrize(
    ("listing", "expected"),
    [
        ("8.0\n9.0\n8.0", "80-real;90-real"),
        ("99.0", "{newest}-virtual"),
        ("2.0", "75"),
        ("[N/A]", "75"),
        ("Failed to initialize NVML: version 9.0", "75"),
    ],
)
def test_the_choice_for_this_machines_gpus(nvcc, gpus, listing, expected):
    gpus(listing)
    newest = max(map(int, re.findall(r"\d+", run(nvcc, "--list-gpu-code").stdout)))
    assert present_gpus(nvcc) == expected.format(newest=newest)


def test_a_source_that_needs_a_linked_targets_header_goes_to_nvcc(folder, nvcc, tmp_path):
    project = shutil.copytree(folder, tmp_path / "project")
    (project / "vendor").mkdir()
    (project / "vendor" / "vendor.h").touch()
    edit(project / "square_plus.cc", "#include", "#include <vendor.h>\n#include")
    (project / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.24)
        project(linked CXX CUDA)
        find_package(oneop REQUIRED)
        add_library(vendor INTERFACE)
        target_include_directories(vendor INTERFACE vendor)
        oneop_add_library(linked square_plus.cc)
        target_link_libraries(linked PRIVATE vendor)
    """)
    build = cmake(project, tmp_path / "build", "-DONEOP_CUDA_ARCHITECTURES=90-virtual")
    assert "CPU and CUDA" in cli("info", build / "liblinked.so").stdout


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
