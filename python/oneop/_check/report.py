"""`oneop check`: every operator in every runtime at hand, watched from outside the process."""

import dataclasses
import json
import os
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
from rich.table import Table
from rich.text import Text

from oneop._author import build
from oneop._author.project import Project
from oneop._author.toolchain import Toolchain
from oneop._errors import BuildError
from oneop._library import LibraryFile

COLUMNS = {
    "eager": "eager",
    "gradient": "gradient",
    "compile": "compile",
    "torchscript": "TorchScript",
    "onnxruntime": "ONNX Runtime",
    "portable": "portable",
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


def _attempt(
    file: LibraryFile, simulation: Path | str, pending: list[tuple[str, str]], quick: bool
) -> Iterator[Cell]:
    """Works through the cells in one process, until one fails and may have damaged it."""
    command = [
        sys.executable,
        "-m",
        "oneop._author.worker",
        str(file.path),
        str(simulation),
        "quick" if quick else "full",
    ]
    command += [":".join(cell) for cell in pending]
    environment = os.environ | ({"ONEOP_LIBRARY": str(file.path)} if file.name == "oneop" else {})
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log, text=True, env=environment
        ) as worker,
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
    last = "".join(log.read().strip().splitlines()[-1:])
    reason = f"crashed with {signal.Signals(-code).name}" if code < 0 else f"exited: {last}"
    return {"status": "failed", "reason": reason}


def _build_for_simulation(project: Project | None) -> Path | str:
    """The library, or the reason why there is none."""
    if project is None:
        return "the simulator needs the source folder"
    try:
        return build.build_with(project, Toolchain.for_simulation())
    except BuildError as problem:
        return f"cannot be simulated, as raw CUDA cannot: {str(problem).splitlines()[0]}"


def run(file: LibraryFile, quick: bool, cuda: bool, project: Project | None) -> list[Cell]:
    """`project` is the library's source, if that is at hand."""
    columns = [column for column in COLUMNS if cuda or column != "simulated"]
    order = [(it.name, column) for it in file.forward_operators for column in columns]
    done: dict[tuple[str, str], Cell] = {}

    def skip(name: str, column: str, reason: str) -> None:
        done[name, column] = Cell(name, column, "skipped", reason=reason)

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("starting", total=len(order))
        simulation = _build_for_simulation(project) if cuda else ""
        for name, column in order:
            if column == "simulated" and isinstance(simulation, str):
                skip(name, column, simulation)
        while pending := [it for it in order if it not in done]:
            for cell in _attempt(file, simulation, pending, quick):
                done[cell.operator, cell.runtime] = cell
                if cell.runtime == "eager" and cell.status == "failed":
                    for column in columns[1:]:
                        skip(cell.operator, column, "eager failed")
                words = f"{cell.operator}, {COLUMNS[cell.runtime]}: {cell.status}"
                progress.update(task, completed=len(done), description=words)
                if not console.is_terminal:
                    print(f"[{len(done)}/{len(order)}] {words}", file=sys.stderr)
    return [done[it] for it in order]


def as_json(file: LibraryFile, cells: list[Cell]) -> str:
    passed = all(it.status != "failed" for it in cells)
    return json.dumps(
        {"library": file.name, "passed": passed, "cells": list(map(dataclasses.asdict, cells))},
        indent=2,
    )


def show(cells: list[Cell]) -> None:
    columns = list(dict.fromkeys(COLUMNS[it.runtime] for it in cells))
    table = Table("operator", *columns)
    reasons = list(dict.fromkeys(it.reason for it in cells if it.status == "skipped"))

    def text(cell: Cell) -> Text:
        if cell.status == "passed":
            return Text(f"passed {cell.error:.0e}" if cell.error else "passed 0", "green")
        if cell.status == "skipped":
            return Text(f"skipped ({reasons.index(cell.reason) + 1})", "dim")
        return Text("FAILED", "bold red")

    for start in range(0, len(cells), len(columns)):
        table.add_row(cells[start].operator, *map(text, cells[start : start + len(columns)]))
    console = Console()
    Console(width=None if console.is_terminal else 160).print(table)
    for number, reason in enumerate(reasons, 1):
        print(f"({number}) {reason}")
    for cell in (it for it in cells if it.status == "failed"):
        print(f"\nFAILED {cell.operator}, {COLUMNS[cell.runtime]}: {cell.reason}")
        if cell.call is not None:
            print(f"  in {cell.call}")
