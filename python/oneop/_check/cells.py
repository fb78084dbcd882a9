"""Runs one column of `oneop check` for one operator."""

from pathlib import Path
from typing import Any

from oneop import _hosts
from oneop._check import cuda, eager, gradients, graphs, races
from oneop._check.exam import Exam, ReferenceFailedError, describe
from oneop._check.lending import Lender
from oneop._errors import OneopError
from oneop._hosts.common.subject import SkippedError
from oneop._hosts.torch.compare import MismatchError


def run(exam: Exam, column: str, simulation: Path) -> float:
    """The largest error, as a share of its limit. `simulation` is the build for ThreadSanitizer."""
    for host in _hosts.every():
        if column in host.checks:
            return getattr(host.part("checks"), column)(Lender(exam))
    return {
        "eager": lambda: eager.eager(exam),
        "gradient": lambda: gradients.gradient(exam),
        "compile": lambda: graphs.compiled(exam),
        "torchscript": lambda: graphs.torchscript(exam),
        "cuda": lambda: cuda.cuda(exam),
        "threads": lambda: races.threads(exam, simulation),
        "simulated": lambda: races.simulated(exam, simulation),
    }[column]()


def failure(problem: BaseException, name: str, column: str) -> dict[str, Any]:
    """An exporter wraps the cause, and a runtime may put its own stack before oneop's message."""
    if isinstance(problem, MismatchError | OneopError):
        reason = " ".join(str(problem).split("\n")[:3])
    else:
        while problem.__cause__ is not None:
            problem = problem.__cause__
        own = [line.strip() for line in str(problem).splitlines() if f"::{name}: " in line]
        reason = own[0] if own else describe(problem)
        if column == "portable":
            reason += ". If the reference has no ONNX form, list it in NOT_EXPORTABLE"
    blames_kernel = not isinstance(problem, ReferenceFailedError)
    return {"status": "failed", "reason": reason, "blames_kernel": blames_kernel}


def verdict(exam: Exam, column: str, simulation: Path) -> dict[str, Any]:
    """The cell's status, with its error and its notes, or else its reason."""
    exam.take_notes()
    try:
        error = run(exam, column, simulation)
    except SkippedError as reason:
        return {"status": "skipped", "reason": str(reason)}
    except Exception as problem:
        return failure(problem, exam.operator.name, column)
    return {"status": "passed", "error": error, "notes": exam.take_notes()}
