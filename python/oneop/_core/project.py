"""A folder of operator sources."""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oneop._core import system
from oneop._core.files import PACKAGE
from oneop._errors import OneopError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_SOURCES = (".cc", ".cpp", ".cxx", ".cu")
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".ipp", ".tpp", ".def")
_SETTINGS: dict[str, type] = {
    "name": str,
    "version": int,
    "compile_flags": list,
    "cuda_flags": list,
    "link_flags": list,
}


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise OneopError(
            f"{name!r} cannot name a library: use ASCII letters, digits and underscores, "
            "starting with a letter"
        )


def read_text(path: Path) -> str:
    """Windows editors add a byte-order mark, or save as UTF-16."""
    content = path.read_bytes()
    wide = content[:2] in (b"\xff\xfe", b"\xfe\xff")
    return content.decode("utf-16" if wide else "utf-8-sig")


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as problem:
        raise OneopError(f"{path}: {problem}") from None


def _words(flag: str) -> list[str]:
    if not flag.startswith("@"):
        return [flag]
    return system.split_command(read_text(Path(flag[1:])), windows_quotes="\"'")  # as GCC's are


def _expanded(flags: list[str]) -> list[str]:
    """With each @file's own flags in its place, so that an edit of one counts as a change."""
    try:
        return [word for flag in flags for word in _words(flag)]
    except (OSError, ValueError) as problem:
        raise OneopError(f"cannot read a flag's @file: {problem}") from None


def _is_generated(path: Path, project: Path) -> bool:
    """Whether a tool made this folder. A `dist` deep among the sources is the author's own."""
    markers = ("pyproject.toml", "setup.py")
    beside_project = path.parent == project or any(path.with_name(m).exists() for m in markers)
    if path.name in ("build", "dist") and beside_project:
        return True
    return any((path / marker).exists() for marker in ("pyvenv.cfg", "CMakeCache.txt"))


def _walk(folder: Path) -> list[Path]:
    """Follows links to folders, each of which counts once."""
    found, seen = [], {folder}
    for parent, folders, files in os.walk(folder, followlinks=True):
        candidates, folders[:] = sorted(folders), []
        for name in candidates:
            path = Path(parent, name)
            real = path.resolve()
            skipped = name.startswith(".") or real in seen or _is_generated(path, folder)
            # A link into the project or above it would find the same sources twice.
            repeats = path.is_symlink() and (
                real.is_relative_to(folder) or folder.is_relative_to(real)
            )
            if not (skipped or repeats):
                seen.add(real)
                folders.append(name)
        found += [Path(parent, name).relative_to(folder) for name in files if name[0] != "."]
    return sorted(found)


@dataclass(frozen=True)
class Project:
    """Paths are relative to `folder`."""

    folder: Path
    name: str
    version: int
    compile_flags: list[str]
    cuda_flags: list[str]  # for nvcc alone
    link_flags: list[str]
    sources: list[Path]
    headers: list[Path]
    references: list[Path]
    metadata: dict[str, Any]  # pyproject.toml's [project]

    @classmethod
    def read(cls, path: Path | None) -> "Project":
        """None is the built-in operators."""
        folder = PACKAGE / "ops" if path is None else path.resolve()
        if not folder.is_dir():
            raise OneopError(f"{path}: {'not a folder' if folder.exists() else 'no such folder'}")
        document = _read_toml(folder / "pyproject.toml")
        tools, metadata = document.get("tool", {}), document.get("project", {})
        settings = tools.get("oneop") if isinstance(tools, dict) else tools
        if not isinstance(settings, dict | None) or not isinstance(metadata, dict):
            raise OneopError(
                f"{folder / 'pyproject.toml'}: expected [tool.oneop] and [project] to be tables, "
                "each in single brackets"
            )
        if settings is None and (folder / "CMakeLists.txt").exists():
            raise OneopError(
                f"{path}: this is a CMake project. Build it with CMake and pass the library's file"
            )
        settings = settings or {}
        for key, value in settings.items():
            kind = _SETTINGS.get(key)
            if type(value) is not kind or (
                isinstance(value, list) and not all(isinstance(each, str) for each in value)
            ):
                raise OneopError(
                    f"{folder / 'pyproject.toml'}: cannot use {key} = {value!r}. "
                    "[tool.oneop] takes name (a string), version (an int), "
                    "compile_flags, cuda_flags and link_flags (lists of strings)"
                )
        name = "oneop" if path is None else settings.get("name", re.sub(r"[- ]", "_", folder.name))
        check_name(name)
        version = settings.get("version", 1)
        if not 1 <= version <= 999:
            raise OneopError(
                f"{folder / 'pyproject.toml'}: version: expected 1 to 999, got {version}"
            )

        files = _walk(folder)
        sources = [file for file in files if file.suffix in _SOURCES]
        if not sources:
            raise OneopError(
                f"{path}: no .cc, .cpp, .cxx or .cu files. "
                "`oneop new NAME` makes a folder to start from"
            )
        return cls(
            folder,
            name,
            version,
            _expanded(settings.get("compile_flags", [])),
            _expanded(settings.get("cuda_flags", [])),
            _expanded(settings.get("link_flags", [])),
            sources,
            [file for file in files if file.suffix in _HEADERS],
            [file for file in files if file.name == "reference.py"],
            metadata,
        )

    def outside_headers(self) -> list[str]:
        """Those in the folders that the flags put on the include path. There may be thousands."""
        words = "\0".join(["", *self.compile_flags, *self.cuda_flags])
        return sorted(
            f"{parent}/{name}"
            for folder in re.findall(r"\0-(?:I|isystem|iquote)\0?((?:\w:)?[/\\][^\0]*)", words)
            for parent, _, names in os.walk(folder)
            for name in names
            if name.endswith(_HEADERS)
        )
