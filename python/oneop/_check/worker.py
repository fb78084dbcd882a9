"""The process in which `oneop check` runs kernels, so that a crash costs only one cell.

Its arguments are a library, its build for the simulator, "quick" or "full", and cells written as
operator:column. It reports each call before making it, and each verdict, as lines of JSON on
standard output.
"""

import gc
import json
import logging
import os
import re
import sys
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import oneop
from oneop import _hosts
from oneop._check import cases
from oneop._check.cuda_checks import CudaChecks
from oneop._hosts.common.subject import SkippedError
from oneop._hosts.torch.binding import binding_of
from oneop._hosts.torch.compare import MismatchError


def _check(checks: CudaChecks, column: str, simulation: Path) -> float:
    for host in _hosts.every():
        if column in host.checks:
            return getattr(host.part("checks"), column)(checks)
    return checks.simulated(simulation) if column == "simulated" else getattr(checks, column)()


def _line_in_reference(problem: BaseException) -> int | None:
    frames = reversed(traceback.extract_tb(problem.__traceback__))
    return next((at.lineno for at in frames if at.filename.startswith("<oneop_reference_")), None)


def _reason(problem: BaseException, name: str, column: str) -> str:
    """One line. An exporter wraps the cause, and a runtime may put its own stack first."""
    plain = isinstance(problem, MismatchError | oneop.OneopError)
    while not plain and problem.__cause__ is not None:
        problem = problem.__cause__
    text = re.sub(r"\x1b\[\d+m", "", str(problem))
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if plain:
        return " ".join(lines[:3])[:500]
    lines = [line for line in lines if f"::{name}: " in line] or lines
    reason = f"{type(problem).__name__}: {' '.join(lines[:3])[:500]}"
    if (number := _line_in_reference(problem)) is not None:
        reason = f"reference.py:{number}: {reason}"
    hint = ". If the reference has no ONNX form, list it in NOT_EXPORTABLE"
    return reason + hint * (column == "portable")


def verdict(
    path: str,
    name: str,
    column: str,
    simulation: Path,
    quick: bool,
    announce: Callable[[cases.Case], None],
) -> dict[str, Any]:
    """One cell's status, with its largest error or its reason."""
    try:
        library = oneop.load(path)
        function = getattr(library, name)
        binding = binding_of(library._file.name, name)
        checks = CudaChecks(binding, function, cases.for_operator(binding), quick, announce)
        return {"status": "passed", "error": _check(checks, column, simulation)}
    except SkippedError as reason:
        return {"status": "skipped", "reason": str(reason)}
    except Exception as problem:
        return {"status": "failed", "reason": _reason(problem, name, column)}


def open_channel() -> Callable[..., None]:
    """Gives a function that reports a message. Nothing else reaches standard output any more."""
    channel = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # kernels and runtimes may print
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    return lambda **message: print(json.dumps(message), file=channel)


def main() -> None:
    path, simulation, mode, *cells = sys.argv[1:]
    report = open_channel()
    gc.set_threshold(100_000)  # the runtimes' compilers make millions of objects that stay

    def announce(case: cases.Case) -> None:
        report(call=str(case))

    for cell in cells:
        name, column = cell.split(":")
        report(**verdict(path, name, column, Path(simulation), mode == "quick", announce))


if __name__ == "__main__":
    main()
