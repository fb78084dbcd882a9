"""Builds a source folder in its own entry of the cache, doing only what has changed.

A result is named by its content. It appears by one rename, and only once it has loaded in a trial
process, so concurrent and interrupted builds cannot hand anyone a bad one.
"""

import collections
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from oneop._build import cmake, diagnostics
from oneop._build.stamps import Manifest, stamp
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
    if re.search(r"""[;"'$`\\#\n,]""", str(entry)):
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
    library.parent.touch()
    for old in sorted(results.iterdir(), key=lambda path: -path.stat().st_mtime)[_KEPT_RESULTS:]:
        shutil.rmtree(old)
    return library


def _update(runner: cmake.Runner, old: Manifest, new: Manifest, files: dict[str, str]) -> None:
    """Builds, and fills in `new`. That happens after a failure too, to keep its objects."""
    project, entry = runner.project, runner.folder
    linked = str(entry / project.file_name)
    tools = [runner.toolchain.cxx[0], runner.toolchain.nvcc, *sorted((PACKAGE / "cmake").iterdir())]
    tools += sorted(PACKAGE.glob("src/hosts/*/host.cmake"))
    foundations = [
        str(path) for path in (*filter(None, tools), *(entry / f for f in cmake.GENERATED))
    ]
    changed = old.changed(new.headers)
    if not old.stamps or set(changed) & set(foundations):
        cache.empty(entry)
    for path in changed:
        for output in old.outputs.get(path, ()):
            Path(output).unlink(missing_ok=True)
    runner.write(files)
    # Taken beforehand, so that an edit during the build is seen afterwards.
    own = (str(entry / "project" / path) for path in (*project.sources, *project.headers))
    before = {
        path: stamp(path)
        for path in (*own, *old.stamps)
        if not Path(path).resolve().is_relative_to(entry)
    }
    # With nvcc, any edit may change which sources it must see.
    if (
        new.settings != old.settings
        or runner.toolchain.nvcc
        or not (entry / "build.ninja").exists()
    ):
        runner.configure()
    new.linked = old.linked
    try:
        output = runner.compile()
        new.linked = [str(entry / path) for path in diagnostics.linked_files(output)] or old.linked
        if warnings := diagnostics.warnings(runner.relative(output)):
            print(runner.in_authors_terms(warnings), file=sys.stderr)
        new.library = str(_publish(Path(linked), runner.toolchain))
    finally:
        outputs = collections.defaultdict(list)
        for target, inputs in runner.dependencies().items():
            for path in (target, *inputs):
                outputs[path].append(target)
        for path in (linked, *new.linked):
            outputs[path].append(linked)
        new.outputs = dict(outputs)
        paths = filter(None, (*outputs, *foundations, new.library))
        new.stamps = {path: before.get(path) or stamp(path) for path in paths}
        new.write(entry / "manifest.json")


def build(project: Project, toolchain: Toolchain, force: bool = False) -> Path:
    """The library in the cache, built if need be. `force` starts from nothing."""
    left_out = [path for path in project.sources if path.suffix == ".cu"]
    if left_out and toolchain.wants_cuda and not toolchain.nvcc and project.name != "oneop":
        print(
            f"oneop: nvcc was not found, so {project.folder / left_out[0]} is left out",
            file=sys.stderr,
        )
    entry, files = entry_of(project, toolchain), cmake.describe(project, toolchain)
    settings, headers = _digest(files), list(map(str, project.headers))
    with cache.locked(entry) as lock:
        runner = cmake.Runner(project, toolchain, entry, lock)
        known = Manifest() if force else Manifest.read(entry / "manifest.json")
        for attempt in range(3):
            if known.library and known.settings == settings and not known.changed(headers):
                if attempt > 0:
                    cache.prune()
                return Path(known.library)
            _update(runner, known, known := Manifest(settings, headers=headers), files)
    raise BuildError(f"{project.folder}: its files keep changing during the build")


def for_loading(folder: Path) -> Path:
    return build(Project.read(folder), Toolchain.find(cuda=not os.environ.get("ONEOP_NO_CUDA")))
