"""Builds a source folder through a cache that concurrent and interrupted builds cannot corrupt.

An entry is named by a digest of all that decides its content. Its library appears by one rename,
made while holding the entry's lock, and only once it has loaded in a trial process.
"""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from oneop._author.compiler import Compiler
from oneop._author.project import Project
from oneop._author.toolchain import Toolchain
from oneop._errors import BuildError
from oneop._library import PACKAGE

_TRIAL = """
import pathlib, sys
from oneop import _errors, _library
try:
    _library.LibraryFile(pathlib.Path(sys.argv[1]))
except _errors.LibraryError as problem:
    sys.exit(str(problem))
"""


def _cache_folder() -> Path:
    if chosen := os.environ.get("ONEOP_CACHE"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "oneop")


def _stamp(path: Path) -> str:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError:
        return "missing"


def _digest(project: Project, toolchain: Toolchain) -> str:
    own = [project.folder / it for it in (*project.sources, *project.headers, *project.references)]
    toolkit = [PACKAGE / "lib" / "liboneop_hosts.a", *(PACKAGE / "cmake").iterdir()]
    toolkit += (PACKAGE / "include" / "oneop").rglob("*.h")
    toolkit.append(PACKAGE / "include" / "hwy" / "base.h")  # which holds Highway's version
    if toolchain.tensorrt is not None:  # that host is compiled with the project
        toolkit += toolchain.tensorrt.glob("NvInfer*.h")
        for host in ("common", "tensorrt"):
            toolkit += (PACKAGE / "src" / "hosts" / host).iterdir()
    compilers = [Path(it).stat().st_mtime_ns for it in (toolchain.cxx[0], toolchain.nvcc) if it]
    facts = (project, toolchain, compilers, [_stamp(it) for it in (*own, *sorted(toolkit))])
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:20]


def _is_current(library: Path, manifest: Path) -> bool:
    try:
        stamps = json.loads(manifest.read_text())
    except (OSError, ValueError):
        return False
    return library.exists() and all(_stamp(Path(path)) == it for path, it in stamps.items())


def place(source: Path, target: Path) -> None:
    """Copies a file so that nobody sees half of it, and a process that has the old one keeps it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".oneop-", dir=target.parent) as folder:
        Path(shutil.copy(source, folder)).replace(target)


def build(project: Project, cuda: bool = True, tensorrt: Path | None = None) -> Path:
    """The library in the cache, built if need be."""
    return build_with(project, Toolchain.find(cuda, tensorrt))


def build_with(project: Project, toolchain: Toolchain) -> Path:
    digest = _digest(project, toolchain)
    entry = _cache_folder() / f"{project.name}-{digest}"
    library, manifest = entry / project.file_name, entry / "dependencies.json"
    if _is_current(library, manifest):
        return library
    entry.mkdir(parents=True, exist_ok=True)
    with (
        (entry / "lock").open("w") as lock,
        tempfile.TemporaryDirectory(prefix="oneop-") as scratch,
    ):
        fcntl.flock(lock, fcntl.LOCK_EX)  # the system releases it if this process dies
        if _is_current(library, manifest):
            return library
        compiler = Compiler(project, toolchain, Path(scratch), entry / "build.log")
        built = compiler.build()
        trial = subprocess.run(
            toolchain.python("-c", _TRIAL, str(built)), capture_output=True, text=True, check=False
        )
        if trial.returncode != 0:
            raise BuildError(trial.stderr.strip() or f"{project.file_name} crashes as it loads")
        if _digest(project, toolchain) != digest:
            raise BuildError(f"{project.folder}: a source changed during the build. Build again")
        manifest.unlink(missing_ok=True)
        place(built, library)
        manifest.write_text(json.dumps({str(it): _stamp(it) for it in compiler.dependencies()}))
    return library


def cached(folder: Path) -> Path:
    return build(Project.read(folder), cuda=not os.environ.get("ONEOP_NO_CUDA"))
