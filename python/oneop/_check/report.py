"""`oneop check`: every operator in every runtime at hand, watched from outside the process."""

import dataclasses
import json
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table
from rich.text import Text

from oneop import _hosts
from oneop._build import build
from oneop._core import registry
from oneop._core.project import Project
from oneop._core.toolchain import Toolchain
from oneop._errors import BuildError

COLUMNS = {
    "eager": "eager",
    "gradient": "gradient",
    "compile": "compile",
    "torchscript": "TorchScript",
    **{key: title for host in _hosts.every() for key, title in host.checks.items()},
    "cuda": "CUDA",
    "simulated": "CUDA (simulated)",
}
_PATIENCE = 600  # seconds for one call


@dataclasses.dataclass(frozen=True)
class Cell:
    operator: str
    runtime: str
    status: str  # passed, failed or skipped
    error: float | None = None  # the largest, if it passed
    reason: str | None = None
    call: str | None = None  # the smallest that failed


def _attempt(command: list[str], pending: list[tuple[str, str]]) -> Iterator[Cell]:
    """Works through the cells in one process, until one fails and may have damaged it."""
    command = [*command, *(":".join(cell) for cell in pending)]
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as worker,
    ):
        assert worker.stdout is not None
        try:
            for name, column in pending:
                message: dict[str, Any] = {"call": None}
                while "call" in message:
                    call = message["call"]
                    watchdog = threading.Timer(_PATIENCE, worker.send_signal, [signal.SIGALRM])
                    watchdog.daemon = True
                    watchdog.start()
                    line = worker.stdout.readline()
                    watchdog.cancel()
                    message = json.loads(line) if line else _death(worker.wait(), log)
                failed = message["status"] == "failed"
                yield Cell(name, column, **message, call=call if failed else None)
                if failed:
                    return
        finally:
            worker.kill()


def _death(code: int, log: IO[str]) -> dict[str, Any]:
    if code == -signal.SIGALRM:
        return {"status": "failed", "reason": f"no answer in {_PATIENCE} s"}
    log.seek(0)
    text = log.read()
    if found := re.search(
        r"AddressSanitizer: ([\w-]+) (?:.*\n(READ|WRITE))?|runtime error: (.+)", text
    ):
        place = re.search(r"project/(\S+?:\d+)", text)
        what = found[3] or " ".join(
            filter(None, [found[1], found[2] and f"on a {found[2].lower()}"])
        )
        return {"status": "failed", "reason": what + (f" at {place[1]}" if place else "")}
    last = "".join(text.strip().splitlines()[-1:])
    reason = f"crashed with {signal.Signals(-code).name}" if code < 0 else f"exited: {last}"
    return {"status": "failed", "reason": reason}


def _build_for_simulation(project: Project | None) -> Path | str:
    """The library, or the reason why there is none."""
    if project is None:
        return "the simulator needs the source folder"
    try:
        return build.build(project, Toolchain.find(cuda=False, variant="simulate"))
    except BuildError as problem:
        return f"cannot be simulated, as raw CUDA cannot: {str(problem).splitlines()[0]}"


def run(
    path: Path, sanitizer: Toolchain | None, quick: bool, simulate: bool, project: Project | None
) -> tuple[str, list[Cell]]:
    """Returns the library's name too. `project` is its source, if that is at hand."""
    python = sanitizer.python() if sanitizer else [sys.executable]
    name, operators = build.describe(path, python)
    columns = [column for column in COLUMNS if simulate or column != "simulated"]
    if sanitizer is not None:  # the other columns only run the same kernels again
        columns = columns[:2]
    order = [(operator, column) for operator in operators for column in columns]
    done: dict[tuple[str, str], Cell] = {}

    def skip(operator: str, column: str, reason: str) -> None:
        done[operator, column] = Cell(operator, column, "skipped", reason=reason)

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("starting", total=len(order))
        simulation = _build_for_simulation(project) if "simulated" in columns else ""
        for operator, column in order:
            if column == "simulated" and isinstance(simulation, str):
                skip(operator, column, simulation)
        mode = "quick" if quick else "full"
        command = [*python, "-m", "oneop._check.worker", str(path), str(simulation), mode]
        command = ["env", *[f"ONEOP_LIBRARY={path}"] * (name == registry.BUILT_IN), *command]
        while pending := [cell for cell in order if cell not in done]:
            for cell in _attempt(command, pending):
                done[cell.operator, cell.runtime] = cell
                if cell.runtime == "eager" and cell.status == "failed":
                    for column in columns[1:]:
                        skip(cell.operator, column, "eager failed")
                words = f"{cell.operator}, {COLUMNS[cell.runtime]}: {cell.status}"
                progress.update(task, completed=len(done), description=words)
                if not console.is_terminal:
                    print(f"[{len(done)}/{len(order)}] {words}", file=sys.stderr)
    return name, [done[cell] for cell in order]


def as_json(name: str, cells: list[Cell]) -> str:
    passed = all(cell.status != "failed" for cell in cells)
    return json.dumps(
        {"library": name, "passed": passed, "cells": list(map(dataclasses.asdict, cells))},
        indent=2,
    )


def show(cells: list[Cell]) -> None:
    columns = list(dict.fromkeys(COLUMNS[cell.runtime] for cell in cells))
    table = Table(Column("operator", no_wrap=True), *columns)
    reasons = list(dict.fromkeys(cell.reason for cell in cells if cell.status == "skipped"))

    def text(cell: Cell) -> Text:
        if cell.status == "passed":
            return Text(f"passed {cell.error:.0e}" if cell.error else "passed 0", "green")
        if cell.status == "skipped":
            return Text(f"skipped ({reasons.index(cell.reason) + 1})", "dim")
        return Text("FAILED", "bold red")

    for start in range(0, len(cells), len(columns)):
        table.add_row(cells[start].operator, *map(text, cells[start : start + len(columns)]))
    console = Console()
    Console(width=None if console.is_terminal else 200).print(table)
    for number, reason in enumerate(reasons, 1):
        print(f"({number}) {reason}")
    for cell in (cell for cell in cells if cell.status == "failed"):
        print(f"\nFAILED {cell.operator}, {COLUMNS[cell.runtime]}: {cell.reason}")
        if cell.call is not None:
            print(f"  in {cell.call}")
