"""Describes a source folder to CMake, which builds it by oneop_add_library as any project's would.

Flags go through response files, so that each stays one word whatever it holds.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from oneop._build import cmake, diagnostics
from oneop._core import cache, system
from oneop._core.files import HOSTS_ARCHIVE, PACKAGE
from oneop._core.project import Project, read_text
from oneop._core.toolchain import Toolchain
from oneop._errors import BuildError

Result = TypeVar("Result")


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
    if re.search(r'["\n\\]', path.as_posix()):
        raise BuildError(
            f"{project.folder / path}: a source's name cannot hold quotes or backslashes"
        )
    ending = (
        "_simd.cc" if path.name.endswith("_simd.cc") else ".cu" if path.suffix == ".cu" else ".cc"
    )
    name = f"unit_{hashlib.sha256(os.fsencode(path)).hexdigest()[:8]}{ending}"
    return name, f'#include "{cmake.route("project", project.folder)}/{path.as_posix()}"\n'


def describe(project: Project, toolchain: Toolchain, hosts: Path) -> dict[str, str]:
    """The files to write in the build's folder. `hosts` has their archive."""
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
        "ONEOP_HOSTS_FOLDER": cmake.literal(cmake.route("hosts", hosts)),
    }
    # A new header may hide one that a source has read, so it must count as a change of flags.
    listed = ascii([*project.headers, *project.outside_headers()])
    headers = hashlib.sha256(listed.encode()).hexdigest()[:8]
    own = f"-I{cmake.route('project', project.folder)}"
    flags = [own, *toolchain.flags, *project.compile_flags, f"-DONEOP_HEADER_LIST={headers}"]
    if toolchain.zig_platform is not None:  # the toolkit's -O3 has gone past Zig in this way
        flags += [f"-Xclang={flag}" for flag in flags if flag.startswith("-O")]
    return {
        "CMakeLists.txt": cmake.lists_file("folder", settings),
        "cxx.rsp": _response_file(flags),
        "cuda.rsp": _response_file([*_for_nvcc(flags), *project.cuda_flags]),
        "link.rsp": _response_file([*project.link_flags, *toolchain.link_flags]),
        **units,
        **references,
    }


def _read(path: Path) -> str:
    return os.fsdecode(path.read_bytes()) if path.exists() else ""


def _prerequisites(rule: str) -> list[str]:
    """The files after the colon, in a rule that a compiler wrote for Make. Zig uses quotes."""
    words = re.findall(r'"[^"\n]+"(?!\S)|(?:\\[ #]|\S)+', rule)[1:]
    return [
        word[1:-1] if word[0] == word[-1] == '"' else re.sub(r"\\([ #])|\$(\$)", r"\1\2", word)
        for word in words
        if word not in (":", "\\")
    ]


def _named_for_linking(flags: list[str]) -> Iterator[str]:
    """Each file that the flags may mean, for a linker that does not say which it read."""
    words = "\0".join(["", *flags])
    yield from (word for flag in flags for word in flag.split(",") if Path(word).is_absolute())
    for folder in re.findall(r"\0-L\0?([^\0]+)", words):
        for name in re.findall(r"\0-l\0?:?([^\0]+)", words):
            yield from map(str, Path(folder).glob(f"*{name}*"))


class Builder:
    """Builds a source folder in a folder of the cache, and words what happens for its author."""

    def __init__(self, project: Project, tools: cmake.Tools, hosts: Path) -> None:
        self.project, self.hosts, self._tools = project, hosts, tools
        self.toolchain, self.folder = tools.toolchain, tools.folder
        self.plan = self.folder / "build.ninja"
        self.library = self.folder / self.toolchain.file_name(project.name)
        self._linked = self.folder / "linked.txt"

    def _explained(self, step: Callable[[], Result]) -> Result:
        try:
            return step()
        except cmake.ToolFailedError as failure:
            log = self.folder / "build.log"
            log.write_bytes(str(failure).encode(errors="surrogateescape"))
            summary = self.in_authors_terms(diagnostics.summarize(self.relative(str(failure))))
            raise BuildError(f"{summary}\nThe whole output is in {log}") from None

    def relative(self, text: str) -> str:
        """With the author's files as project/NAME."""
        if not system.HAS_LINKS:
            return re.sub(rf"{re.escape(self.project.folder.as_posix())}[/\\]", "project/", text)
        # ccache repeats the messages of whichever entry first compiled a source.
        return re.sub(rf"/\S*/{cache.ENTRY_NAME}/", "", text.replace(f"{self.folder}/", ""))

    def in_authors_terms(self, text: str) -> str:
        for host, sdk in self.toolchain.sdks:
            text = text.replace(f"sdk_{host}", str(sdk))
        return re.sub(r"(?<![\w/])project/", lambda _: f"{self.project.folder}{os.sep}", text)

    def write(self, files: dict[str, str]) -> None:
        links = {"project": self.project.folder, "toolkit": PACKAGE, "hosts": self.hosts}
        self._tools.write(files, links | {f"sdk_{host}": sdk for host, sdk in self.toolchain.sdks})

    def configure(self) -> None:
        self._explained(self._tools.configure)

    def compile(self) -> str:
        log = self._explained(self._tools.compile)
        if self.toolchain.zig_platform is None:
            linked = diagnostics.linked_files(log)
        else:
            named = _named_for_linking(self.project.link_flags)
            linked = [*map(str, self._objects()), str(self.hosts / HOSTS_ARCHIVE), *named]
        if linked:
            self._linked.write_bytes(os.fsencode("\n".join(linked)))
        return log

    def _objects(self) -> list[Path]:
        return sorted(self.folder.glob("CMakeFiles/*.dir/**/*.o"))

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
        found = {path: _prerequisites(_read(Path(f"{path}.d.read"))) for path in self._objects()}
        if self.library.exists():
            found[self.library] = _read(self._linked).splitlines()
        return {path: [self.folder / name for name in names] for path, names in found.items()}


def compile_commands(project: Project, folder: Path) -> str:
    """The build's flags for each of the author's own sources, as clangd reads them."""
    entries = json.loads((folder / "compile_commands.json").read_text("utf-8", "surrogateescape"))
    # The source that names the library never goes to nvcc, whose flags clangd would not know.
    words = system.split_command(
        next(e for e in entries if e["file"].endswith("identity.cc"))["command"]
    )
    words = [
        word for word in words[: words.index("-o")] if not word.startswith(("@", "-fsanitize"))
    ]
    words = [word.replace(f"{folder}/toolkit", str(PACKAGE)) for word in words]
    commands = []
    for path in project.sources:
        extra = ["-DONEOP_SIMD_LEVEL=0"] * path.name.endswith("_simd.cc") + ["-xc++"]
        file = str(project.folder / path)
        arguments = [*words, f"-I{project.folder}", *project.compile_flags, *extra, "-c", file]
        commands.append({"directory": str(project.folder), "file": file, "arguments": arguments})
    return json.dumps(commands, indent=2)
