"""Runs the cells of `oneop check --quick` for each library that a line of its input names.

Most of a check's time goes on starting the runtimes, so the tests share one process.
"""

import sys
from pathlib import Path

import quick_exports  # noqa: F401

import oneop
from oneop._check import worker
from oneop._check.report import COLUMNS

report = worker.open_channel()
for path in map(str.rstrip, sys.stdin):
    cells = [
        {"operator": name, "runtime": column}
        | worker.verdict(path, name, column, Path(), True, lambda case: None)
        for name in dir(oneop.load(path))
        for column in COLUMNS
        if column != "simulated"
    ]
    report(cells=cells)
