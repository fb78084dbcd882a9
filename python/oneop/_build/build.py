"""Builds a source folder in its own entry of the cache, doing only what has changed.

A result is named by its content. It appears by one rename, and only once it has loaded in a trial
process, if it is for this platform. So concurrent and interrupted builds cannot hand anyone a
bad one.
"""

import dataclasses
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from oneop._build import cmake, diagnostics, folder, hosts, receipts
from oneop._core import cache
from oneop._core.binaries import read_library
from oneop._core.files import PACKAGE
from oneop._core.project import Project
from oneop._core.toolchain import Toolchain
from oneop._errors import BuildError

_KEPT_RESULTS = 4  # in an entry, for the processes that have loaded earlier ones
_TRIAL = """
import json, pathlib, sys
from oneop import _errors
from oneop._core.files import LibraryFile
try:
    file = LibraryFile(pathlib.Path(sys.argv[1]))
except _errors.LibraryError as problem:
    sys.exit(str(problem))
print("\\n" + json.dumps([file.name, [operator.name for operator in file.forward_operators]]))
"""


class RefusedError(BuildError):
    """The library was compiled, but does not load."""


def describe(library: Path, python: list[str]) -> tuple[str, list[str]]:
    """A library's name and its operators', from loading it in another process."""
    command = [*python, "-c", _TRIAL, str(library)]
    trial = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if trial.returncode != 0:
        raise RefusedError(trial.stderr.strip() or f"{library.name} crashes as it loads")
    return json.loads(trial.stdout.splitlines()[-1])


def entry_of(project: Project, toolchain: Toolchain) -> Path:
    return cache.entry(project.name, project.folder, PACKAGE, toolchain)


def copy(library: Path, target: Path) -> None:
    """With the symbols of a build for debugging, which Windows keeps in a file of their own."""
    if (symbols := library.with_suffix(".pdb")).exists():
        cache.place(symbols, target.with_name(symbols.name))
    cache.place(library, target)


def _publish(linked: Path, toolchain: Toolchain) -> Path:
    results = linked.parent / "built"
    binary = read_library(linked)
    library = results / binary.digest()[:16] / linked.name
    if not library.exists() or library.read_bytes() != binary.content:
        if toolchain.runs_here:
            describe(linked, toolchain.python())
        copy(linked, library)
        cache.prune()
    library.parent.touch()
    for old in sorted(results.iterdir(), key=lambda path: -path.stat().st_mtime)[_KEPT_RESULTS:]:
        shutil.rmtree(old, ignore_errors=True)  # Windows keeps one that is loaded
    return library


def _sign(builder: folder.Builder, started: int) -> bool:
    """Writes a receipt for each new output. False if an input was edited while it was made."""
    settled, now = True, time.time_ns()
    for output, inputs in builder.outputs().items():
        if receipts.holds(output, inputs):
            continue
        edited = (path for path in inputs if receipts.changed_between(path, started, now))
        if any(not path.resolve().is_relative_to(builder.folder) for path in edited):
            settled = False
        else:
            receipts.write(output, inputs)
    return settled


def _update(builder: folder.Builder, files: dict[str, str]) -> bool:
    """Deletes what is out of date, and has Ninja make what is missing. False means do it again."""
    started = time.time_ns()
    if not receipts.holds(builder.plan, builder.tools()):
        cache.empty(builder.folder)
    stale = [out for out, inputs in builder.outputs().items() if not receipts.holds(out, inputs)]
    for output in stale:
        output.unlink()
    builder.write(files)
    # With nvcc, any edit may change which sources it must see.
    if not builder.plan.exists() or (stale and builder.toolchain.nvcc):
        builder.configure()
    try:
        log = builder.compile()
    finally:  # after a failure too, to keep its objects
        receipts.write(builder.plan, builder.tools())
        settled = _sign(builder, started)
    if warnings := diagnostics.warnings(builder.relative(log)):
        print(builder.in_authors_terms(warnings), file=sys.stderr)
    return settled


def build(project: Project, toolchain: Toolchain, force: bool = False) -> Path:
    """The library in the cache, built if need be. `force` starts from nothing."""
    left_out = [path for path in project.sources if path.suffix == ".cu"]
    if left_out and toolchain.wants_cuda and not toolchain.nvcc and project.name != "oneop":
        print(
            f"oneop: nvcc was not found, so {project.folder / left_out[0]} is left out",
            file=sys.stderr,
        )
    entry, archive = entry_of(project, toolchain), hosts.folder_for(toolchain)
    files = folder.describe(project, toolchain, archive)
    with cache.locked(entry) as lock:
        builder = folder.Builder(project, cmake.Tools(toolchain, entry, lock), archive)
        if force:
            cache.empty(entry)
        if not any(_update(builder, files) for _ in range(3)):
            raise BuildError(f"{project.folder}: its files keep changing during the build")
        return _publish(builder.library, toolchain)


def try_here(project: Project) -> None:
    """For a folder that was built for another platform, since only a load checks declarations."""
    try:
        build(project, Toolchain.find(cuda=False))
    except RefusedError:
        raise
    except BuildError:
        print(
            "oneop: the folder does not build for this machine, so its declarations are first "
            "checked where the library is loaded",
            file=sys.stderr,
        )


def for_loading(source: Path) -> Path:
    """A library that only this machine will run needs code for no other GPUs."""
    toolchain = Toolchain.find(cuda=not os.environ.get("ONEOP_NO_CUDA"))
    if toolchain.nvcc and not toolchain.architectures:
        toolchain = dataclasses.replace(toolchain, architectures=cmake.present_gpus(toolchain.nvcc))
    return build(Project.read(source), toolchain)
