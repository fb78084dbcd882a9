"""Describes a source folder to CMake, which builds it by oneop_add_library as any project's would.

The build's folder reaches the sources and the toolkit through plainly named links, and flags
through response files, since nvcc and CMake would misread many a path.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from oneop._build import diagnostics
from oneop._core import cache
from oneop._core.files import PACKAGE
from oneop._core.project import Project, read_text
from oneop._core.toolchain import Toolchain, program
from oneop._errors import BuildError


def present_gpus(nvcc: str) -> str:
    """The architectures of this machine's GPUs, or else one whose code any GPU can run."""
    script = PACKAGE / "cmake" / "gpus.cmake"
    command = [program("cmake"), f"-DCMAKE_CUDA_COMPILER={nvcc}", "-P", str(script)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr.strip()


def _response_file(flags: Iterable[str]) -> str:
    return "".join('"' + re.sub(r'(["\\])', r"\\\1", flag) + '"\n' for flag in flags)


def _for_nvcc(flags: Iterable[str]) -> Iterator[str]:
    """nvcc knows the preprocessor's flags. The others are for the compiler behind it."""
    for flag in flags:
        if flag.startswith("-isystem") and flag != "-isystem":
            yield from ("-isystem", flag.removeprefix("-isystem"))
        elif flag == "-pedantic" or flag.startswith(("-Wpedantic", "-pedantic-")):
            continue  # the code that nvcc generates is not standard
        elif flag.startswith("-") and not flag.startswith(
            ("-I", "-D", "-U", "-O", "-std", "-isystem", "-include")
        ):
            yield "-Xcompiler=" + flag.replace(",", "\\,")
        else:
            yield flag


def _reference(path: Path) -> str:
    try:
        source = read_text(path)
        compile(source, str(path), "exec")
    except (SyntaxError, ValueError) as problem:
        raise BuildError(f"{path}: {problem}") from None
    return source


def _unit(project: Project, path: Path) -> tuple[str, str]:
    """A plainly named source that includes the author's."""
    if re.search(r'["\n\\]', str(path)):
        raise BuildError(
            f"{project.folder / path}: a source's name cannot hold quotes or backslashes"
        )
    ending = (
        "_simd.cc" if path.name.endswith("_simd.cc") else ".cu" if path.suffix == ".cu" else ".cc"
    )
    name = f"unit_{hashlib.sha256(os.fsencode(path)).hexdigest()[:8]}{ending}"
    return name, f'#include "project/{path}"\n'


def describe(project: Project, toolchain: Toolchain) -> dict[str, str]:
    """The files to write in the build's folder."""
    units = dict(_unit(project, path) for path in project.sources)
    references = {
        f"reference_{number}.py": _reference(project.folder / path)
        for number, path in enumerate(project.references)
    }
    options = {"simulate": "SIMULATE_CUDA"}.get(
        toolchain.variant, "" if toolchain.nvcc else "NO_CUDA"
    )
    options += "".join(
        f' {host.upper()} "${{CMAKE_SOURCE_DIR}}/sdk_{host}"' for host, _ in toolchain.sdks
    )
    settings = {
        "NAME": project.name,
        "ARGUMENTS": " ".join(
            [*units, f"VERSION {project.version}", options, "REFERENCE", *references]
        ),
        "ONEOP_HOSTS_FROM_SOURCE": "ON" if toolchain.hosts_from_source else "OFF",
    }
    # A new header may hide one that a source has read, so it must count as a change of flags.
    listed = ascii([*project.headers, *project.outside_headers()])
    headers = hashlib.sha256(listed.encode()).hexdigest()[:8]
    flags = [*toolchain.flags, *project.compile_flags, f"-DONEOP_HEADER_LIST={headers}"]
    sanitizers = [flag for flag in toolchain.flags if flag.startswith("-fsanitize")]
    return {
        "CMakeLists.txt": "cmake_minimum_required(VERSION 3.24)\nproject(library CXX)\n"
        + "".join(f"set({name} {value})\n" for name, value in settings.items())
        + "include(toolkit/cmake/folder.cmake)\n",
        "cxx.rsp": _response_file(flags),
        "cuda.rsp": _response_file([*_for_nvcc(flags), *project.cuda_flags]),
        "link.rsp": _response_file([*project.link_flags, *sanitizers]),
        **units,
        **references,
    }


def _read(path: Path) -> str:
    return os.fsdecode(path.read_bytes()) if path.exists() else ""


def _prerequisites(rule: str) -> list[str]:
    """The files after the colon, in a rule that a compiler wrote for Make."""
    words = re.findall(r"(?:\\[ #]|\S)+", rule)[1:]
    return [re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in words if word not in (":", "\\")]


class Runner:
    """Runs CMake and Ninja in a build's folder. They hold its lock, in case this process dies."""

    def __init__(self, project: Project, toolchain: Toolchain, folder: Path, lock: int) -> None:
        self.project, self.toolchain, self.folder, self.lock = project, toolchain, folder, lock
        self.plan, self.library = folder / "build.ninja", folder / project.file_name
        self._linked = folder / "linked.txt"

    def _run(self, *command: str) -> str:
        environment = os.environ | {"CXX": shlex.join(self.toolchain.cxx), "LC_ALL": "C"}
        for name in ("CXXFLAGS", "CUDAFLAGS", "LDFLAGS", "CMAKE_BUILD_TYPE", "CLICOLOR_FORCE"):
            environment.pop(name, None)  # pyproject.toml alone decides the flags
        # ccache may share objects between entries, unless their path has a space. It would then
        # list the files that another entry had read, and the receipts would watch those.
        environment["CCACHE_BASEDIR"] = "" if " " in str(self.folder) else str(self.folder)
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=environment,
            pass_fds=[self.lock],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
        output = done.stdout.decode(errors="surrogateescape")
        if done.returncode != 0:
            log = self.folder / "build.log"
            log.write_bytes(done.stdout)
            summary = self.in_authors_terms(diagnostics.summarize(self.relative(output)))
            raise BuildError(f"{summary}\nThe whole output is in {log}")
        return output

    def relative(self, text: str) -> str:
        """ccache repeats the messages of whichever entry first compiled a source."""
        return re.sub(rf"/\S*/{cache.ENTRY_NAME}/", "", text.replace(f"{self.folder}/", ""))

    def in_authors_terms(self, text: str) -> str:
        for host, sdk in self.toolchain.sdks:
            text = text.replace(f"sdk_{host}", str(sdk))
        return re.sub(r"(?<![\w/])project/", lambda _: f"{self.project.folder}/", text)

    def write(self, files: dict[str, str]) -> None:
        """Leaves alone each file that is right already, so that nothing rebuilds for its sake."""
        links = {"project": self.project.folder, "toolkit": PACKAGE}
        for name, target in (
            links | {f"sdk_{host}": sdk for host, sdk in self.toolchain.sdks}
        ).items():
            if not (self.folder / name).is_symlink():
                (self.folder / name).symlink_to(target)
        for name, text in files.items():
            path, content = self.folder / name, text.encode(errors="surrogateescape")
            if not path.exists() or path.read_bytes() != content:
                path.write_bytes(content)

    def configure(self) -> None:
        options = [
            f"-DCMAKE_MAKE_PROGRAM={program('ninja')}",
            f"-DPython_EXECUTABLE={sys.executable}",
        ]
        if self.toolchain.nvcc is not None:
            options += [
                f"-DCMAKE_CUDA_COMPILER={self.toolchain.nvcc}",
                f"-DCMAKE_CUDA_HOST_COMPILER={self.toolchain.cxx[0]}",
                f"-DONEOP_CUDA_ARCHITECTURES={self.toolchain.architectures}",
            ]
        self._run(
            program("cmake"), "-GNinja", "-S", str(self.folder), "-B", str(self.folder), *options
        )

    def compile(self) -> str:
        log = self._run(program("ninja"), f"-j{len(os.sched_getaffinity(0))}")
        if linked := diagnostics.linked_files(log):
            self._linked.write_bytes(os.fsencode("\n".join(linked)))
        return log

    def tools(self) -> list[Path]:
        """What Ninja's plan rests on. If any of these changes, the build starts from nothing."""
        compilers = filter(None, (self.toolchain.cxx[0], self.toolchain.nvcc))
        return [
            *map(Path, compilers),
            *sorted(PACKAGE.glob("cmake/*")),
            *sorted(PACKAGE.glob("src/hosts/*/host.cmake")),
            self.folder / "CMakeCache.txt",
            self.folder / "CMakeFiles" / "rules.ninja",
        ]

    def outputs(self) -> dict[Path, list[Path]]:
        """The objects and the library, with the files that the compiler and the linker read."""
        found = {
            path: _prerequisites(_read(Path(f"{path}.d.read")))
            for path in self.folder.glob("CMakeFiles/*.dir/**/*.o")
        }
        if self.library.exists():
            found[self.library] = _read(self._linked).splitlines()
        return {path: [self.folder / name for name in names] for path, names in found.items()}


def compile_commands(project: Project, folder: Path) -> str:
    """The build's flags for each of the author's own sources, as clangd reads them."""
    entries = json.loads((folder / "compile_commands.json").read_text(errors="surrogateescape"))
    # The source that names the library never goes to nvcc, whose flags clangd would not know.
    words = shlex.split(next(e for e in entries if e["file"].endswith("identity.cc"))["command"])
    words = [
        word for word in words[: words.index("-o")] if not word.startswith(("@", "-fsanitize"))
    ]
    words = [
        word.replace(f"{folder}/toolkit", str(PACKAGE)).replace(
            f"{folder}/project", str(project.folder)
        )
        for word in words
    ]
    commands = []
    for path in project.sources:
        extra = ["-DONEOP_SIMD_LEVEL=0"] * path.name.endswith("_simd.cc") + ["-xc++"]
        file = str(project.folder / path)
        arguments = [*words, *project.compile_flags, *extra, "-c", file]
        commands.append({"directory": str(project.folder), "file": file, "arguments": arguments})
    return json.dumps(commands, indent=2)
