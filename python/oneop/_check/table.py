"""Shows the verdicts of `oneop check`, as a table or as JSON."""

import dataclasses
import json
import math
import textwrap
from collections.abc import Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from oneop._check.columns import FIRST, TITLES


@dataclasses.dataclass(frozen=True)
class Cell:
    operator: str
    runtime: str
    status: str  # passed, failed or skipped
    error: float | None = None  # the largest as a share of its limit, if it passed
    notes: Sequence[str] = ()  # what a pass does not cover
    reason: str | None = None
    call: str | None = None  # the first that failed
    repeat: str | None = None  # Python that makes that call again

    @property
    def verdict(self) -> str:
        if self.error is not None:
            return f"passed {math.ceil(self.error * 100)}%"
        return "FAILED" if self.status == "failed" else self.status

    def __str__(self) -> str:
        reason = f": {self.reason}" if self.reason else ""
        return f"{self.operator}, {TITLES[self.runtime]}: {self.verdict}{reason}"


def as_json(name: str, cells: list[Cell]) -> str:
    passed = all(cell.status != "failed" for cell in cells)
    return json.dumps(
        {"library": name, "passed": passed, "cells": list(map(dataclasses.asdict, cells))},
        indent=2,
    )


def _footnotes(cell: Cell) -> Sequence[str]:
    return [f"skipped: {cell.reason}"] if cell.status == "skipped" else cell.notes


def show(cells: list[Cell]) -> None:
    keys = [key for key in TITLES if any(cell.runtime == key for cell in cells)]
    footnotes = list(dict.fromkeys(note for cell in cells for note in _footnotes(cell)))
    styles = {"passed": "green", "skipped": "dim", "failed": "bold red"}

    def text(cell: Cell) -> Text:
        numbers = ", ".join(str(footnotes.index(note) + 1) for note in _footnotes(cell))
        return Text(cell.verdict + f" ({numbers})" * bool(numbers), styles[cell.status])

    table = Table(Column("operator", no_wrap=True), *(TITLES[key] for key in keys))
    texts = {(cell.operator, cell.runtime): text(cell) for cell in cells}
    for operator in dict.fromkeys(cell.operator for cell in cells):
        table.add_row(operator, *(texts.get((operator, key), "") for key in keys))
    Console(width=None if Console().is_terminal else 240).print(table)
    if any(cell.status == "passed" for cell in cells):
        print("A percentage is the largest error, as a share of its limit.")
    if left_out := [title for key, title in TITLES.items() if key not in keys]:
        print(f"Not run: {', '.join(left_out)}.")
    for number, note in enumerate(footnotes, 1):
        print(f"({number}) {note}")
    for cell in (cell for cell in cells if cell.status == "failed"):
        print(f"\nFAILED {cell.operator}, {TITLES[cell.runtime]}: {cell.reason}")
        if cell.call is not None:
            print(f"  in {cell.call}")
        if cell.repeat is not None:
            print(f"To repeat it:\n\n{textwrap.indent(cell.repeat, '    ')}")
    if any(cell.repeat and cell.runtime in FIRST for cell in cells):
        print("\nIf an operator is not meant for such values, declare its DOMAINS in reference.py.")
