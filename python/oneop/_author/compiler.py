"""Compiles and links one library. cmake/oneop-library.cmake does the same for CMake projects."""

import os
import platform
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from oneop._author import diagnostics
from oneop._author.project import Project
from oneop._author.toolchain import Toolchain, read_flags
from oneop._errors import BuildError
from oneop._library import PACKAGE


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
        command = self.toolchain.nvcc_command() if cuda else self.toolchain.cxx_command()
        command += [
            "-std=c++17",
            "-DNDEBUG",
            "-Itoolkit/include",
            "-Iproject",
            *self.project.compile_flags,
            *(self.project.cuda_flags if cuda else ()),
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
        simulate = self.toolchain.sanitizer is not None
        if path.name.endswith("_simd.cc"):
            for level in range(3 if platform.machine() == "x86_64" else 1):
                # A simulation never runs these, and only has to link them.
                flags = ("-O0",) if simulate else ()
                self._add(f"#define ONEOP_SIMD_LEVEL {level}\n{include}", flags=flags)
        elif simulate:
            self._add(include, flags=("-DONEOP_EMULATE_CUDA", "-fsanitize=thread", "-O1", "-g1"))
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
            *read_flags("link"),
            "-Wl,--no-undefined",
            "-Wl,--version-script=toolkit/cmake/exports.map",
        ]
        if toolchain.nvcc is not None:
            link += [f"-L{toolchain.cuda_folder('libcudart_static.a')}", "-lcudart_static", "-lrt"]
        if toolchain.sanitizer is not None:
            link.append(str(toolchain.sanitizer))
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
