"""The process in which `oneop check` runs kernels, so that a crash costs only one cell.

Its arguments are a library, its build for the simulator, "quick" or "full", and cells written as
operator:column. It reports each call before making it, and each verdict, as lines of JSON on
standard output.
"""

import json
import logging
import os
import sys
import warnings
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


def main() -> None:
    path, simulation, mode, *cells = sys.argv[1:]
    channel = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # kernels and runtimes may print
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)

    def report(**message: Any) -> None:
        print(json.dumps(message), file=channel)

    for cell in cells:
        name, column = cell.split(":")
        try:
            library = oneop.load(path)
            function = getattr(library, name)
            binding = binding_of(library._file.name, name)
            calls = cases.for_operator(binding)
            checks = CudaChecks(
                binding, function, calls, mode == "quick", lambda case: report(call=str(case))
            )
            report(status="passed", error=_check(checks, column, Path(simulation)))
        except SkippedError as reason:
            report(status="skipped", reason=str(reason))
        except Exception as problem:
            plain = isinstance(problem, MismatchError | oneop.OneopError)
            lines = [line.strip() for line in str(problem).splitlines() if line.strip()]
            # A runtime may put its own stack before the library's message.
            lines = [line for line in lines if f"::{name}: " in line and not plain] or lines
            report(
                status="failed",
                reason=("" if plain else f"{type(problem).__name__}: ") + " ".join(lines[:3])[:500],
            )


if __name__ == "__main__":
    main()
