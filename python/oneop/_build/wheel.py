"""Packs a library as a Python package of typed functions. scikit-build-core writes the files."""

import contextlib
import importlib.metadata
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomli_w
from packaging.requirements import Requirement
from scikit_build_core import build as backend

from oneop._core import cache, signatures
from oneop._core.files import LibraryFile
from oneop._core.project import Project
from oneop._errors import BuildError

# It outlives the oneop that wrote it, so it uses only the public interface.
_MODULE = '''"""The operators of {file}, as typed PyTorch functions."""

import os as _os

import oneop as _oneop

_library = _oneop.load({location})
__all__ = dir(_library)


def library_path():
    """The library's file, for any runtime to load."""
    return _os.fspath(_library)


def __getattr__(name):
    function = getattr(_library, name)  # this imports PyTorch
    function.__module__ = __name__
    return function
'''
_INSTALLED = '_os.path.join(_os.path.dirname(__file__), "{file}")'


def _metadata(project: Project) -> dict[str, Any]:
    metadata = {"name": project.name, "version": "0", **project.metadata}
    if metadata.get("dynamic"):
        raise BuildError(
            f"{project.folder / 'pyproject.toml'}: [project] cannot have dynamic fields"
        )
    # A later oneop loads what an earlier one built, and not the other way round.
    needed = f"oneop>={importlib.metadata.version('oneop')}"
    others = [
        r for r in metadata.get("dependencies", []) if str(Requirement(r)) not in ("oneop", needed)
    ]
    return metadata | {"dependencies": [needed, *others]}


@contextlib.contextmanager
def _staged(project: Project, settings: dict[str, Any]) -> Iterator[Path]:
    """Works in a copy of the folder, whose pyproject.toml is scikit-build-core's to read."""
    document = {"project": _metadata(project), "tool": {"scikit-build": settings}}
    before = Path.cwd()
    with tempfile.TemporaryDirectory(prefix="oneop-") as scratch:
        stage = Path(scratch)
        for path in project.folder.iterdir():
            if path.name not in ("pyproject.toml", ".gitignore", "CMakeLists.txt"):
                (stage / path.name).symlink_to(path)
        (stage / "pyproject.toml").write_text(tomli_w.dumps(document), "utf-8")
        os.chdir(stage)
        try:
            # Its progress is not the command's result.
            with contextlib.redirect_stdout(sys.stderr):
                yield stage
        except (SystemExit, ValueError, OSError) as problem:
            raise BuildError(f"{project.folder / 'pyproject.toml'}: {problem}") from None
        finally:
            os.chdir(before)


def pack(project: Project, library: Path, folder: Path, editable: bool = False) -> Path:
    """Writes the wheel into `folder`. An editable one loads the source folder, and so rebuilds."""
    folder, modules = folder.resolve(), project.folder / "python"
    location = ascii(str(project.folder)) if editable else _INSTALLED.format(file=project.file_name)
    source = _MODULE.format(file=project.file_name, location=location)
    file = LibraryFile(library)
    if "library_path" in file.operators:
        raise BuildError(f"{file.name}::library_path: a wheel has a function of that name already")
    stub = signatures.stub(file.forward_operators)
    wheel = {
        "cmake": False,
        "platlib": True,
        "py-api": "py3",
        "packages": [f".package/{project.name}"],
    }
    with _staged(project, {"wheel": wheel}) as stage:
        package = stage / ".package" / project.name
        if (modules / "__init__.py").exists():
            raise BuildError(f"{modules}: oneop writes the package's __init__.py. Rename yours")
        if editable:
            source += f"\n\n__path__.append({str(modules)!a})\n"
        elif modules.is_dir():
            shutil.copytree(modules, package, ignore=shutil.ignore_patterns("__pycache__"))
        package.mkdir(parents=True, exist_ok=True)
        if not editable:
            cache.place(library, package / project.file_name)
        (package / "__init__.py").write_text(source, "utf-8")
        (package / "__init__.pyi").write_text(f"{stub}\ndef library_path() -> str: ...\n", "utf-8")
        (package / "py.typed").touch()
        folder.mkdir(parents=True, exist_ok=True)
        return folder / backend.build_wheel(str(folder))


def pack_source(project: Project, folder: Path) -> Path:
    """Writes a source distribution into `folder`."""
    folder, before = folder.resolve(), Path.cwd()
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(project.folder)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            settings: dict[str, Any] = {"sdist.exclude": ["/build", "/dist", ".*"]}
            return folder / backend.build_sdist(str(folder), settings)
    finally:
        os.chdir(before)
