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

from oneop._build import manylinux
from oneop._core import cache, signatures, system
from oneop._core.files import LibraryFile
from oneop._core.platforms import Platform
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
_USUAL_LICENCES = ("LICEN[CS]E*", "COPYING*", "NOTICE*", "AUTHORS*")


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


def _named_files(project: Project) -> Iterator[Path]:
    """Those that the metadata may read: the README and the licences."""
    readme, licence = project.metadata.get("readme"), project.metadata.get("license")
    names = [each.get("file") for each in (readme, licence) if isinstance(each, dict)]
    yield from (project.folder / name for name in (readme, *names) if isinstance(name, str))
    for pattern in project.metadata.get("license-files", _USUAL_LICENCES):
        yield from project.folder.glob(pattern)


@contextlib.contextmanager
def _staged(project: Project, settings: dict[str, Any]) -> Iterator[Path]:
    """Works in another folder, whose pyproject.toml is scikit-build-core's to read."""
    document = {"project": _metadata(project), "tool": {"scikit-build": settings}}
    before = Path.cwd()
    with tempfile.TemporaryDirectory(prefix="oneop-") as scratch:
        stage = Path(scratch)
        for path in _named_files(project):
            if path.is_file() and path.is_relative_to(project.folder) and ".." not in path.parts:
                cache.place(path, stage / path.relative_to(project.folder))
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


def tag_settings(platform: Platform | None) -> dict[str, Any]:
    """For scikit-build-core. With no platform, it names this machine's."""
    return {"wheel.tags": f"py3-none-{platform.wheel_tag}"} if platform else {}


def deliver(packed: Path, platform: Platform | None, folder: Path) -> Path:
    """Puts a wheel in `folder`. auditwheel checks one for this machine's kind of Linux first."""
    if platform is not None and platform.is_linux and platform.name == system.PLATFORM:
        return manylinux.audit(packed, platform.wheel_tag, folder)
    cache.place(packed, folder / packed.name)
    return folder / packed.name


def pack(
    project: Project,
    library: Path,
    file: LibraryFile,
    folder: Path,
    platform: Platform | None = None,
    editable: bool = False,
) -> Path:
    """Writes the wheel into `folder`. An editable one loads the source folder, and so rebuilds.

    `file` is a build of the same sources that this machine can load, and tells the signatures.
    """
    folder, modules = folder.resolve(), project.folder / "python"
    location = ascii(str(project.folder)) if editable else _INSTALLED.format(file=library.name)
    source = _MODULE.format(file=library.name, location=location)
    if "library_path" in file.operators:
        raise BuildError(f"{file.name}::library_path: a wheel has a function of that name already")
    stub = signatures.stub(file.forward_operators)
    wheel = {
        "cmake": False,
        "platlib": True,
        "py-api": "py3",
        "packages": [f".package/{project.name}"],
    }
    with _staged(project, {"wheel": wheel, "cmake": {"version": ">=3.24"}}) as stage:
        package = stage / ".package" / project.name
        if (modules / "__init__.py").exists():
            raise BuildError(f"{modules}: oneop writes the package's __init__.py. Rename yours")
        if editable:
            source += f"\n\n__path__.append({str(modules)!a})\n"
        elif modules.is_dir():
            shutil.copytree(modules, package, ignore=shutil.ignore_patterns("__pycache__"))
        package.mkdir(parents=True, exist_ok=True)
        if not editable:
            cache.place(library, package / library.name)
        (package / "__init__.py").write_text(source, "utf-8")
        (package / "__init__.pyi").write_text(f"{stub}\ndef library_path() -> str: ...\n", "utf-8")
        (package / "py.typed").touch()
        packed = stage / backend.build_wheel(str(stage), tag_settings(platform))
        return deliver(packed, platform, folder)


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
