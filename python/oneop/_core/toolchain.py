"""Finds the compilers, and says what kind of build to make with them."""

import dataclasses
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from oneop._core import system
from oneop._core.files import HOSTS_ARCHIVE, PACKAGE, library_name
from oneop._core.platforms import PLATFORMS, Platform
from oneop._errors import BuildError

# Under a sanitizer, a copy of each loop for each instruction set would take minutes to compile.
_WATCHED = ("-O1", "-DONEOP_PLAIN_LOOPS")
# For each variant of a build: its flags, and the sanitizer's library that a process loads first.
_VARIANTS = {
    "release": ((), None),
    "debug": (("-O0", "-g", "-UNDEBUG"), None),
    "sanitize": (
        (*_WATCHED, "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"),
        "asan",
    ),
    "explain": (("-g1", "-fsave-optimization-record", "-DONEOP_EXPLAIN"), None),
    "simulate": ((*_WATCHED, "-g1", "-fsanitize=thread"), "tsan"),
}
_SANITIZER_SETTINGS = (
    "TSAN_OPTIONS=halt_on_error=1",
    # Python leaks by design, and PyTorch's own allocations are not the author's to mend.
    "ASAN_OPTIONS=detect_leaks=0:alloc_dealloc_mismatch=0:allocator_may_return_null=1",
)


class NeedsGccError(BuildError):
    """For the sanitizers, and the report on vectorised loops."""


def program(name: str) -> str:
    """One that oneop depends on, which pip puts beside this Python."""
    folders = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    if found := shutil.which(name, path=folders):
        return found
    raise BuildError(f"{name} was not found: pip install {name}")


def find_nvcc() -> str | None:
    if named := os.environ.get("CUDACXX"):
        if found := shutil.which(named):
            return found
        raise BuildError(f"CUDACXX: {named} was not found. Correct it, or pass --no-cuda")
    home = os.environ.get("CUDA_HOME")
    return shutil.which("nvcc") or (shutil.which(Path(home, "bin", "nvcc")) if home else None)


def system_compiler() -> tuple[str, ...]:
    command, *options = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    found = shutil.which(command)
    if found is None:
        raise BuildError(f"no C++ compiler: install g++, or set CXX ({command} was not found)")
    return str(Path(found).absolute()), *options


def _find_zig() -> str | None:
    package = importlib.util.find_spec("ziglang")
    if package is None or package.origin is None:
        return None
    return shutil.which("zig", path=Path(package.origin).parent)


def _zig_is_usual() -> bool:
    """In a wheel that Zig built, as all for Windows and macOS are, or with no other compiler."""
    if (PACKAGE / "lib" / system.PLATFORM).exists():
        return True
    has_another = "CXX" in os.environ or shutil.which("c++") is not None
    return not has_another and _find_zig() is not None


@dataclasses.dataclass(frozen=True)
class Toolchain:
    cxx: tuple[str, ...]
    wants_cuda: bool
    nvcc: str | None
    architectures: str  # empty for the usual ones
    variant: str = "release"
    sdks: tuple[tuple[str, Path], ...] = ()  # hosts to add, and their vendors' folders
    is_fetched: bool = False  # as the compiler of --manylinux is
    zig_platform: Platform | None = None  # if the compiler is Zig, what it builds for

    @classmethod
    def zig(cls, platform: Platform, variant: str = "release") -> "Toolchain":
        if variant not in ("release", "debug"):
            raise NeedsGccError("this needs GCC on Linux, and oneop compiles with Zig here")
        zig = _find_zig()
        if zig is None:
            raise BuildError(
                f"building for {platform.name} needs a compiler: install oneop with its "
                "[compiler] extra"
            )
        return cls((zig, "c++"), False, None, "", variant, zig_platform=platform)

    @classmethod
    def find(cls, cuda: bool, variant: str = "release", **sdks: Path) -> "Toolchain":
        """The usual one, for this machine."""
        if _zig_is_usual() and not sdks:
            return cls.zig(PLATFORMS[system.PLATFORM], variant)
        cxx = system_compiler()
        nvcc = find_nvcc() if cuda else None
        if sdks and nvcc is None:
            raise BuildError(f"--{next(iter(sdks))} needs CUDA kernels, and so nvcc")
        architectures = os.environ.get("ONEOP_CUDA_ARCHITECTURES", "") if nvcc else ""
        folders = tuple((host, folder.resolve()) for host, folder in sdks.items())
        return cls(cxx, cuda, nvcc, architectures, variant, folders)

    @property
    def runs_here(self) -> bool:
        return self.zig_platform is None or self.zig_platform.name == system.PLATFORM

    def file_name(self, name: str) -> str:
        return library_name(name, self.zig_platform.name if self.zig_platform else system.PLATFORM)

    def installed_hosts(self) -> Path | None:
        """The package's folder with an archive of the core and the hosts that suits this."""
        folder = PACKAGE / "lib" / (self.zig_platform.name if self.zig_platform else "")
        return folder if (folder / HOSTS_ARCHIVE).exists() and not self.is_fetched else None

    @property
    def flags(self) -> tuple[str, ...]:
        return _VARIANTS[self.variant][0]

    @property
    def link_flags(self) -> tuple[str, ...]:
        if self.zig_platform is not None:
            return ("-s",) if self.variant == "release" else ()  # its C++ library has symbols
        # --trace lists the files that were linked, so that a change to one is noticed.
        return (*(flag for flag in self.flags if flag.startswith("-fsanitize")), "-Wl,--trace")

    def _library(self, name: str) -> str:
        command = [*self.cxx, f"-print-file-name=lib{name}.so"]
        found = Path(
            subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
        )
        if not found.is_absolute():
            raise BuildError(f"{self.cxx[0]} has no lib{name}.so: install it, or set CXX to g++")
        return str(found.resolve())

    def python(self, *arguments: str) -> list[str]:
        """A command for a Python process that can load what this toolchain builds."""
        sanitizer = _VARIANTS[self.variant][1]
        if sanitizer is None:
            return [sys.executable, *arguments]
        # A sanitizer must load first, with the library whose exceptions it intercepts, and needs
        # addresses that are not randomised.
        preload = f"LD_PRELOAD={self._library(sanitizer)}:{self._library('stdc++')}"
        return ["setarch", "-R", "env", preload, *_SANITIZER_SETTINGS, sys.executable, *arguments]
