"""Runs CMake and Ninja in a build's folder.

That folder reaches the sources and the toolkit through plainly named links, where the system has
links, since nvcc and CMake would misread many a path.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from oneop._core import cache, system
from oneop._core.files import PACKAGE
from oneop._core.toolchain import Toolchain, program
from oneop._errors import BuildError


class ToolFailedError(Exception):
    """Its text is all that the tool wrote."""


def present_gpus(nvcc: str) -> str:
    """The architectures of this machine's GPUs, or else one whose code any GPU can run."""
    script = PACKAGE / "cmake" / "gpus.cmake"
    command = [program("cmake"), f"-DCMAKE_CUDA_COMPILER={nvcc}", "-P", str(script)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr.strip()


def route(link: str, target: Path) -> str:
    """How a build's files name a folder outside it."""
    return link if system.HAS_LINKS else target.as_posix()


def literal(text: str) -> str:
    return f"[==[{text}]==]"


def lists_file(script: str, settings: dict[str, str]) -> str:
    """A CMakeLists.txt that sets variables for one of the toolkit's scripts."""
    path = f"{route('toolkit', PACKAGE)}/cmake/{script}.cmake"
    return (
        "cmake_minimum_required(VERSION 3.24)\nproject(library CXX)\n"
        + "".join(f"set({name} {value})\n" for name, value in settings.items())
        + f"include({literal(path)})\n"
    )


def compiler_options(toolchain: Toolchain) -> dict[str, str]:
    """CMake's variables for Zig or nvcc. Any other C++ compiler goes by environment()."""
    if toolchain.zig_platform is not None:
        return {
            "CMAKE_TOOLCHAIN_FILE": (PACKAGE / "cmake" / "zig.cmake").as_posix(),
            "ONEOP_ZIG": Path(toolchain.cxx[0]).as_posix(),
            "ONEOP_ZIG_TARGET": toolchain.zig_platform.zig_target,
        }
    if toolchain.nvcc is not None:
        return {
            "CMAKE_CUDA_COMPILER": toolchain.nvcc,
            "CMAKE_CUDA_HOST_COMPILER": toolchain.cxx[0],
            "ONEOP_CUDA_ARCHITECTURES": toolchain.architectures,
        }
    return {}


def environment(toolchain: Toolchain, folder: Path) -> dict[str, str]:
    variables = os.environ | {"LC_ALL": "C"}
    for name in ("CXXFLAGS", "CUDAFLAGS", "LDFLAGS", "CMAKE_BUILD_TYPE", "CLICOLOR_FORCE"):
        variables.pop(name, None)  # pyproject.toml alone decides the flags
    if toolchain.variant == "explain":  # a compiler cache would restore objects without reports
        variables.pop("CMAKE_CXX_COMPILER_LAUNCHER", None)
    if toolchain.zig_platform is not None:
        variables.setdefault("ZIG_GLOBAL_CACHE_DIR", str(cache.folder() / "zig"))
        return variables | {"ZIG_LOCAL_CACHE_DIR": str(folder / "zig")}
    # ccache may share objects between entries, unless their path has a space. It would then list
    # the files that another entry had read, and the receipts would watch those.
    base = "" if " " in str(folder) else str(folder)
    return variables | {"CXX": shlex.join(toolchain.cxx), "CCACHE_BASEDIR": base}


class Tools:
    """They hold the folder's lock too, in case this process dies."""

    def __init__(self, toolchain: Toolchain, folder: Path, lock: int) -> None:
        if re.search(r"""[][;"'$`\\#\n,]""", folder.as_posix()):
            raise BuildError(
                f"CMake and nvcc cannot work in {cache.folder()}: set ONEOP_CACHE to a plainer path"
            )
        self.toolchain, self.folder, self.lock = toolchain, folder, lock

    def _run(self, *command: str) -> str:
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=environment(self.toolchain, self.folder),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
            **system.inheriting(self.lock),
        )
        output = done.stdout.decode(errors="surrogateescape").replace("\r\n", "\n")
        if done.returncode != 0:
            raise ToolFailedError(output)
        return output

    def write(self, files: dict[str, str], links: dict[str, Path]) -> None:
        """Leaves alone each file that is right already, so that nothing rebuilds for its sake."""
        for name, target in links.items() if system.HAS_LINKS else ():
            link = self.folder / name
            if not link.is_symlink() or link.readlink() != target:
                link.unlink(missing_ok=True)
                link.symlink_to(target)
        for name, text in files.items():
            path, content = self.folder / name, text.encode(errors="surrogateescape")
            if not path.exists() or path.read_bytes() != content:
                path.write_bytes(content)

    def configure(self, *options: str) -> None:
        variables = {
            "CMAKE_MAKE_PROGRAM": Path(program("ninja")).as_posix(),
            "Python_EXECUTABLE": Path(sys.executable).as_posix(),
            **compiler_options(self.toolchain),
        }
        defined = [f"-D{name}={value}" for name, value in variables.items()]
        folder = str(self.folder)
        self._run(program("cmake"), "-GNinja", "-S", folder, "-B", folder, *defined, *options)

    def compile(self) -> str:
        return self._run(program("ninja"), f"-j{system.usable_cores()}")
