"""Finds the compilers, and says how to call them. cmake/nvcc.cmake asks the same of nvcc."""

import dataclasses
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from oneop._errors import BuildError
from oneop._library import PACKAGE

_OLDEST_CUDA = (11, 8)
# As CMake spells them: 90 is machine code and PTX, 90-real and 90-virtual are one of the two.
_ARCHITECTURE = re.compile(r"(\d+[af]?)(-real|-virtual)?")


def read_flags(name: str) -> list[str]:
    return (PACKAGE / "cmake" / f"{name}.flags").read_text().split()


def _output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def _find_nvcc() -> str | None:
    if named := os.environ.get("CUDACXX"):
        if found := shutil.which(named):
            return found
        raise BuildError(f"CUDACXX: {named} was not found. Correct it, or pass --no-cuda")
    home = os.environ.get("CUDA_HOME")
    return shutil.which("nvcc") or (shutil.which(Path(home, "bin", "nvcc")) if home else None)


def _check_release(nvcc: str) -> None:
    found = re.search(r"release (\d+)\.(\d+)", _output(nvcc, "--version"))
    if found and (int(found[1]), int(found[2])) < _OLDEST_CUDA:
        raise BuildError(
            f"{nvcc} is CUDA {found[1]}.{found[2]}, and oneop needs {_OLDEST_CUDA[0]}."
            f"{_OLDEST_CUDA[1]} or later. Set CUDACXX to a newer nvcc, or pass --no-cuda to build "
            "for the CPU alone"
        )


def _architectures(nvcc: str) -> tuple[str, ...]:
    """By default, machine code for each usual GPU that nvcc knows, and PTX for the newest."""
    known = re.findall(r"\d+", _output(nvcc, "--list-gpu-code"))
    machine = "aarch64" if platform.machine() == "aarch64" else "x86_64"
    usual = "-real;".join(it for it in read_flags(f"architectures-{machine}") if it in known)
    chosen = os.environ.get("ONEOP_CUDA_ARCHITECTURES") or usual
    if not all(map(_ARCHITECTURE.fullmatch, chosen.split(";"))):
        raise BuildError(f"ONEOP_CUDA_ARCHITECTURES: expected a list like {usual}, got {chosen}")
    return tuple(chosen.split(";"))


def _tensorrt_headers(root: Path) -> Path:
    for folder in (root / "include", root):
        if (folder / "NvInferRuntime.h").exists():
            return folder.resolve()
    raise BuildError(f"{root}: no NvInferRuntime.h here or in include/")


@dataclasses.dataclass(frozen=True)
class Toolchain:
    cxx: tuple[str, ...]
    nvcc: str | None = None
    architectures: tuple[str, ...] = ()
    tensorrt: Path | None = None  # the folder with its headers
    sanitizer: Path | None = None  # ThreadSanitizer's library, if CUDA kernels are to be simulated

    @classmethod
    def find(cls, cuda: bool, tensorrt: Path | None) -> "Toolchain":
        command, *options = shlex.split(os.environ.get("CXX", "")) or ["c++"]
        found = shutil.which(command)
        if found is None:
            raise BuildError(f"no C++ compiler: install g++, or set CXX ({command} was not found)")
        headers = tensorrt and _tensorrt_headers(tensorrt)
        nvcc = _find_nvcc() if cuda else None
        if nvcc is None:
            if headers is not None:
                raise BuildError("--tensorrt needs CUDA kernels, and so nvcc")
            return cls((found, *options))
        _check_release(nvcc)
        return cls((found, *options), nvcc, _architectures(nvcc), headers)

    @classmethod
    def for_simulation(cls) -> "Toolchain":
        plain = cls.find(cuda=False, tensorrt=None)
        library = Path(_output(*plain.cxx, "-print-file-name=libtsan.so").strip())
        if not library.is_absolute():
            raise BuildError(f"{plain.cxx[0]} has no libtsan.so: install GCC's ThreadSanitizer")
        return dataclasses.replace(plain, sanitizer=library.resolve())

    def python(self, *arguments: str) -> list[str]:
        """A command for a Python process that can load what this toolchain builds."""
        if self.sanitizer is None:
            return [sys.executable, *arguments]
        # ThreadSanitizer must load first, and needs addresses that are not randomised.
        settings = (f"LD_PRELOAD={self.sanitizer}", "TSAN_OPTIONS=halt_on_error=1")
        return ["setarch", "-R", "env", *settings, sys.executable, *arguments]

    def cuda_folder(self, pattern: str) -> Path:
        root = Path(self.nvcc or "").resolve().parent.parent
        for prefix in ("", "*/", "*/*/", "targets/*/*/"):
            for path in root.glob(prefix + pattern):
                return path.parent
        raise BuildError(f"the CUDA toolkit in {root} lacks {pattern}")

    def cxx_command(self) -> list[str]:
        return [*self.cxx, *read_flags("cxx"), "-fPIC", "-Wno-psabi"]

    def nvcc_command(self) -> list[str]:
        command = [self.nvcc or "", "-x", "cu", f"-ccbin={self.cxx[0]}", *read_flags("cuda")]
        for entry in self.architectures:
            number, _, kind = entry.partition("-")
            real, virtual = f"sm_{number}", f"compute_{number}"
            code = {"real": real, "virtual": virtual, "": f'"{real},{virtual}"'}[kind]
            command.append(f"-gencode=arch={virtual},code={code}")
        return [*command, f"-Xcompiler={','.join([*read_flags('cxx'), '-fPIC'])}"]
