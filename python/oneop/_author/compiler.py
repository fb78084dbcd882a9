"""Compiles and links one library. cmake/oneop-library.cmake does the same for CMake projects."""

import os
import platform
import re
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from oneop._author import diagnostics
from oneop._author.project import Project
from oneop._errors import BuildError
from oneop._library import PACKAGE


def _flags(name: str) -> list[str]:
    return (PACKAGE / "cmake" / f"{name}.flags").read_text().split()


def _find_nvcc() -> str | None:
    if named := os.environ.get("CUDACXX"):
        if found := shutil.which(named):
            return found
        raise BuildError(f"CUDACXX: {named} was not found. Correct it, or pass --no-cuda")
    home = os.environ.get("CUDA_HOME")
    return shutil.which("nvcc") or (shutil.which(Path(home, "bin", "nvcc")) if home else None)


@dataclass(frozen=True)
class Toolchain:
    cxx: tuple[str, ...]
    nvcc: str | None
    architectures: str
    tensorrt: Path | None  # the folder with its headers

    @classmethod
    def find(cls, cuda: bool, tensorrt: Path | None) -> "Toolchain":
        command, *options = shlex.split(os.environ.get("CXX", "")) or ["c++"]
        found = shutil.which(command)
        if found is None:
            raise BuildError(f"no C++ compiler: install g++, or set CXX ({command} was not found)")
        nvcc = _find_nvcc() if cuda else None
        headers = None
        if tensorrt is not None:
            headers = next(
                (
                    it
                    for it in (tensorrt / "include", tensorrt)
                    if (it / "NvInferRuntime.h").exists()
                ),
                None,
            )
            if headers is None:
                raise BuildError(f"{tensorrt}: no NvInferRuntime.h here or in include/")
            if nvcc is None:
                raise BuildError("--tensorrt needs CUDA kernels, and so nvcc")
        usual = ";".join(_flags("architectures"))
        architectures = os.environ.get("ONEOP_CUDA_ARCHITECTURES") or usual
        if not re.fullmatch(r"\d+(-real)?(;\d+(-real)?)*", architectures):
            raise BuildError(
                f"ONEOP_CUDA_ARCHITECTURES: expected a list like {usual}, got {architectures}"
            )
        return cls((found, *options), nvcc, architectures, headers and headers.resolve())

    def cuda_folder(self, pattern: str) -> Path:
        root = Path(self.nvcc or "").resolve().parent.parent
        for prefix in ("", "*/", "*/*/", "targets/*/*/"):
            for path in root.glob(prefix + pattern):
                return path.parent
        raise BuildError(f"the CUDA toolkit in {root} lacks {pattern}")

    def nvcc_command(self) -> list[str]:
        command = [self.nvcc or "", "-x", "cu", f"-ccbin={self.cxx[0]}", *_flags("cuda")]
        for entry in self.architectures.split(";"):
            number = entry.removesuffix("-real")
            code = f"sm_{number}" if entry != number else f'"sm_{number},compute_{number}"'
            command.append(f"-gencode=arch=compute_{number},code={code}")
        return [*command, f"-Xcompiler={','.join([*_flags('cxx'), '-fPIC'])}"]


def identity_source(project: Project) -> str:
    literals = ""
    for path in project.references:
        try:
            source = (project.folder / path).read_text("utf-8-sig")
            compile(source, str(project.folder / path), "exec")
        except (SyntaxError, ValueError) as problem:
            raise BuildError(f"{project.folder / path}: {problem}") from None
        literals += '"' + "".join(f"\\x{byte:02x}" for byte in source.encode()) + '", '
    text = (PACKAGE / "cmake" / "identity.cc.in").read_text()
    for key, value in (
        ("NAME", project.name),
        ("VERSION", project.version),
        ("REFERENCES", literals),
    ):
        text = text.replace(f"@{key}@", str(value))
    return text


class Compiler:
    """Works in an empty folder, through plainly named links: nvcc passes paths to a shell."""

    def __init__(self, project: Project, toolchain: Toolchain, scratch: Path, log: Path) -> None:
        self.project, self.toolchain, self.scratch, self.log = project, toolchain, scratch, log
        self.commands: list[list[str]] = []
        (scratch / "project").symlink_to(project.folder)
        (scratch / "toolkit").symlink_to(PACKAGE)

    def _add(self, source: str, cuda: bool = False, flags: tuple[str, ...] = ()) -> None:
        stem = f"unit{len(self.commands)}"
        (self.scratch / f"{stem}.cc").write_text(source, "utf-8", "surrogateescape")
        command = (
            self.toolchain.nvcc_command()
            if cuda
            else [*self.toolchain.cxx, *_flags("cxx"), "-fPIC", "-Wno-psabi"]
        )
        command += [
            "-std=c++17",
            "-DNDEBUG",
            "-Itoolkit/include",
            "-Iproject",
            *self.project.compile_flags,
            *flags,
        ]
        self.commands.append(
            [*command, "-MMD", "-MF", f"{stem}.d", "-c", f"{stem}.cc", "-o", f"{stem}.o"]
        )

    def _add_source(self, path: Path) -> None:
        if re.search(r'["\n\\]', str(path)):
            raise BuildError(
                f"{self.project.folder / path}: a source's name cannot hold quotes or backslashes"
            )
        include = f'#include "project/{path}"\n'
        cuda = self.toolchain.nvcc is not None
        if path.name.endswith("_simd.cc"):
            for level in range(3 if platform.machine() == "x86_64" else 1):
                self._add(f"#define ONEOP_SIMD_LEVEL {level}\n{include}")
        elif path.suffix != ".cu":
            self._add(
                include, cuda and b"ONEOP_REGISTER" in (self.project.folder / path).read_bytes()
            )
        elif cuda:
            self._add(include, cuda)

    def _run(self, command: list[str]) -> None:
        environment = os.environ | {"LC_ALL": "C"}  # so that diagnostics can read the messages
        done = subprocess.run(
            command, cwd=self.scratch, env=environment, capture_output=True, check=False
        )
        if done.returncode != 0:
            output = (done.stdout + done.stderr).decode(errors="replace")
            self.log.write_text(f"{shlex.join(command)}\n{output}", errors="replace")
            summary = diagnostics.summarize(output).replace("project/", f"{self.project.folder}/")
            raise BuildError(f"{summary}\nThe whole output is in {self.log}")

    def build(self) -> Path:
        self._add(identity_source(self.project))
        for path in self.project.sources:
            self._add_source(path)
        toolchain = self.toolchain
        if toolchain.tensorrt is not None:
            folders = (toolchain.tensorrt, toolchain.cuda_folder("cuda_runtime_api.h"))
            self._add(
                '#include "toolkit/src/hosts/tensorrt/plugin.cc"\n',
                flags=tuple(f"-isystem{it}" for it in folders),
            )
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            list(pool.map(self._run, sorted(self.commands, key=lambda it: it[0] != toolchain.nvcc)))

        name = self.project.file_name
        link = [
            *toolchain.cxx,
            "-shared",
            "-o",
            name,
            f"-Wl,-soname,{name}",
            *(it[-1] for it in self.commands),
        ]
        link += ["-Wl,--whole-archive", "toolkit/lib/liboneop_hosts.a", "-Wl,--no-whole-archive"]
        link += [
            *_flags("link"),
            "-Wl,--no-undefined",
            "-Wl,--version-script=toolkit/cmake/exports.map",
        ]
        if toolchain.nvcc is not None:
            link += [f"-L{toolchain.cuda_folder('libcudart_static.a')}", "-lcudart_static", "-lrt"]
        self._run([*link, *self.project.link_flags, "-ldl", "-pthread"])
        return self.scratch / name

    def dependencies(self) -> list[Path]:
        """The files that the build read, other than the toolkit's and the system's."""
        words = {
            word.replace("\\ ", " ")
            for path in self.scratch.glob("*.d")
            for word in re.findall(r"(?:\\ |\S)+", path.read_text(errors="surrogateescape"))
        }
        paths = {(self.scratch / word).resolve() for word in words}
        inside = (PACKAGE, self.scratch.resolve())
        return sorted(
            it for it in paths if it.is_file() and not any(map(it.is_relative_to, inside))
        )
