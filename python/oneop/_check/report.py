"""`oneop check`: every operator in every runtime at hand, watched from outside the process."""

import contextlib
import dataclasses
import functools
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import Progress

from oneop._build import build
from oneop._check import columns
from oneop._check.table import Cell
from oneop._core import registry
from oneop._core.project import Project
from oneop._core.toolchain import NeedsGccError, Toolchain
from oneop._errors import BuildError, OneopError

# Takes a request, as worker.py reads one, and gives its verdict.
Ask = Callable[..., dict[str, Any]]


@contextlib.contextmanager
def worker(command: Sequence[str | Path], **environment: str) -> Iterator[Ask]:
    # An idle thread that spins would take the core from one that has work.
    environment = os.environ | {"OMP_WAIT_POLICY": "passive"} | environment
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(command, stderr=log, env=environment, **pipes) as process,
    ):

        def ask(**request: Any) -> dict[str, Any]:
            assert process.stdin is not None and process.stdout is not None
            print(json.dumps(request), file=process.stdin, flush=True)
            if answer := process.stdout.readline():
                return json.loads(answer)
            log.seek(0)
            raise OneopError(f"the checking process ended: {log.read().strip()[-1000:]}")

        try:
            yield ask
        except BaseException:
            process.terminate()
            raise
        process.communicate("null\n")  # Windows' terminate() would let it clean up nothing


def build_for_simulation(project: Project | None) -> Path | str:
    """The library, or the reason why there is none."""
    if project is None:
        return "ThreadSanitizer needs the source folder"
    try:
        return build.build(project, Toolchain.find(cuda=False, variant="simulate"))
    except NeedsGccError:
        return "ThreadSanitizer needs GCC on Linux"
    except BuildError as problem:
        return f"cannot be simulated, as raw CUDA cannot: {str(problem).splitlines()[0]}"


def chosen(
    operators: Sequence[str], keys: Sequence[str], only: Sequence[re.Pattern[str]]
) -> list[tuple[str, str]]:
    """The cells whose operator or column each pattern matches, in the order in which they run."""
    cells = [
        (operator, key)
        for is_first in (True, False)
        for operator in operators
        for key in keys
        if (key in columns.FIRST) == is_first
        and all(any(map(p.search, (operator, key, columns.TITLES[key]))) for p in only)
    ]
    if only and not cells:
        raise OneopError(
            f"--only matches nothing. The operators are {', '.join(operators)}, "
            f"and the columns are {', '.join(keys)}"
        )
    return cells


@dataclasses.dataclass(frozen=True)
class Request:
    library: Path
    origin: Path | None  # what the user named, or None for the built-in library
    project: Project | None  # its source, if that is at hand
    quick: bool = False
    only: Sequence[re.Pattern[str]] = ()
    sanitizer: Toolchain | None = None
    patience: int = 60  # seconds for one call, and ten times that where a runtime compiles it


def verdicts(request: Request, order: Sequence[tuple[str, str]], ask: Ask) -> Iterator[Cell]:
    simulation = functools.cache(lambda: build_for_simulation(request.project))
    broken = set()
    for operator, column in order:
        answer: dict[str, Any] = {"status": "skipped", "reason": "the kernel failed in eager"}
        if operator not in broken:
            built = simulation() if column in columns.SANITIZED else Path()
            if isinstance(built, str):
                answer["reason"] = built
            else:
                answer = ask(
                    library=str(request.library),
                    origin=request.origin and str(request.origin.absolute()),
                    operator=operator,
                    column=column,
                    quick=request.quick,
                    sanitized=request.sanitizer is not None,
                    patience=request.patience * (1 if column in columns.FIRST else 10),
                    simulation=str(built),
                )
        if answer.pop("blames_kernel", False) and column == "eager":
            broken.add(operator)
        if request.sanitizer is not None:  # only its own process would find the fault again
            answer.pop("repeat", None)
        yield Cell(operator, column, **answer)


def run(request: Request) -> tuple[str, list[Cell]]:
    """Returns the library's name too. Each cell is told on standard error as it ends."""
    python = request.sanitizer.python() if request.sanitizer else [sys.executable]
    name, operators = build.describe(request.library, python)
    # With the sanitizers, the other columns would only run the same kernels again.
    keys = columns.FIRST if request.sanitizer else list(columns.TITLES)
    order, done = chosen(operators, keys, request.only), []
    own = {"ONEOP_LIBRARY": str(request.library)} if name == registry.BUILT_IN else {}
    console = Console(stderr=True, soft_wrap=True, markup=False, highlight=False, emoji=False)
    with (
        worker([*python, "-m", "oneop._check.worker"], **own) as ask,
        Progress(console=console, transient=True, disable=not console.is_terminal) as progress,
    ):
        task = progress.add_task("checking", total=len(order))
        for cell in verdicts(request, order, ask):
            done.append(cell)
            progress.advance(task)
            if cell.runtime in columns.FIRST or cell.status == "failed" or not console.is_terminal:
                console.print(f"[{len(done)}/{len(order)}] {cell}")
    return name, sorted(done, key=lambda cell: operators.index(cell.operator))
