"""Builds a source folder in its own entry of the cache, doing only what has changed.

A result is named by its content. It appears by one rename, and only once it has loaded in a trial
process, so concurrent and interrupted builds cannot hand anyone a bad one.
"""

import dataclasses
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from oneop._build import cmake, diagnostics, receipts
from oneop._core import cache
from oneop._core.files import PACKAGE, digest_of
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


def _digest(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:20]


def describe(library: Path, python: list[str]) -> tuple[str, list[str]]:
    """A library's name and its operators', from loading it in another process."""
    command = [*python, "-c", _TRIAL, str(library)]
    trial = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if trial.returncode != 0:
        raise BuildError(trial.stderr.strip() or f"{library.name} crashes as it loads")
    return json.loads(trial.stdout.splitlines()[-1])


def entry_of(project: Project, toolchain: Toolchain) -> Path:
    entry = cache.folder() / f"{project.name}-{_digest(project.folder, PACKAGE, toolchain)}"
    if re.search(r"""[][;"'$`\\#\n,]""", str(entry)):
        raise BuildError(
            f"CMake and nvcc cannot work in {entry.parent}: set ONEOP_CACHE to a plainer path"
        )
    return entry


def _publish(linked: Path, toolchain: Toolchain) -> Path:
    results = linked.parent / "built"
    library = results / digest_of(linked)[:16] / linked.name
    if not library.exists() or library.read_bytes() != linked.read_bytes():
        describe(linked, toolchain.python())
        cache.place(linked, library)
        cache.prune()
    library.parent.touch()
    for old in sorted(results.iterdir(), key=lambda path: -path.stat().st_mtime)[_KEPT_RESULTS:]:
        shutil.rmtree(old)
    return library


def _sign(runner: cmake.Runner, started: int) -> bool:
    """Writes a receipt for each new output. False if an input was edited while it was made."""
    settled, now = True, time.time_ns()
    for output, inputs in runner.outputs().items():
        if receipts.holds(output, inputs):
            continue
        edited = (path for path in inputs if started <= receipts.changed_at(path) <= now)
        if any(not path.resolve().is_relative_to(runner.folder) for path in edited):
            settled = False
        else:
            receipts.write(output, inputs)
    return settled


def _update(runner: cmake.Runner, files: dict[str, str]) -> bool:
    """Deletes what is out of date, and has Ninja make what is missing. False means do it again."""
    started = time.time_ns()
    if not receipts.holds(runner.plan, runner.tools()):
        cache.empty(runner.folder)
    stale = [out for out, inputs in runner.outputs().items() if not receipts.holds(out, inputs)]
    for output in stale:
        output.unlink()
    runner.write(files)
    # With nvcc, any edit may change which sources it must see.
    if not runner.plan.exists() or (stale and runner.toolchain.nvcc):
        runner.configure()
    try:
        log = runner.compile()
    finally:  # after a failure too, to keep its objects
        receipts.write(runner.plan, runner.tools())
        settled = _sign(runner, started)
    if warnings := diagnostics.warnings(runner.relative(log)):
        print(runner.in_authors_terms(warnings), file=sys.stderr)
    return settled


def build(project: Project, toolchain: Toolchain, force: bool = False) -> Path:
    """The library in the cache, built if need be. `force` starts from nothing."""
    left_out = [path for path in project.sources if path.suffix == ".cu"]
    if left_out and toolchain.wants_cuda and not toolchain.nvcc and project.name != "oneop":
        print(
            f"oneop: nvcc was not found, so {project.folder / left_out[0]} is left out",
            file=sys.stderr,
        )
    entry, files = entry_of(project, toolchain), cmake.describe(project, toolchain)
    with cache.locked(entry) as lock:
        runner = cmake.Runner(project, toolchain, entry, lock)
        if force:
            cache.empty(entry)
        if not any(_update(runner, files) for _ in range(3)):
            raise BuildError(f"{project.folder}: its files keep changing during the build")
        return _publish(runner.library, toolchain)


def for_loading(folder: Path) -> Path:
    """A library that only this machine will run needs code for no other GPUs."""
    toolchain = Toolchain.find(cuda=not os.environ.get("ONEOP_NO_CUDA"))
    if toolchain.nvcc and not toolchain.architectures:
        toolchain = dataclasses.replace(toolchain, architectures=cmake.present_gpus(toolchain.nvcc))
    return build(Project.read(folder), toolchain)
