"""Checks one call as `oneop check` would. A failure that it reports ends with such a call."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from oneop._check import cases, cells, columns, report
from oneop._check.exam import Exam, UnjudgedError
from oneop._check.values import BY_NAME, ORDINARY
from oneop._core import registry
from oneop._core.project import Project
from oneop._errors import OneopError
from oneop._hosts.common.subject import SkippedError
from oneop._hosts.torch.binding import binding_of
from oneop._hosts.torch.compare import MismatchError

__all__ = ["check_call"]


def _one_of(argument: str, given: str, options: Sequence[str]) -> None:
    if given not in options:
        raise ValueError(f"{argument}: expected one of {list(options)}, got {given!r}")


def _simulation(library: str) -> Path:
    origin = None if library == registry.BUILT_IN else registry.origins[library][0]
    has_source = origin is None or origin.is_dir()
    built = report.build_for_simulation(Project.read(origin) if has_source else None)
    if isinstance(built, str):
        raise OneopError(built)
    return built


def check_call(
    function: Callable[..., Any],
    arguments: Mapping[str, Any],
    column: str = "eager",
    *,
    values: str = ORDINARY.name,
    wanted: Sequence[str] = (),
    upstream: Sequence[Tensor | None] = (),
) -> float:
    """Checks one call of an operator as a column of `oneop check` does, but in this process.

    It raises AssertionError if the call fails, and otherwise returns the largest error as a share
    of its limit.

    Args:
        function: an operator of a library that `oneop.load` gave for PyTorch.
        arguments: its arguments by name, with tensors on the CPU.
        column: its key, as `--json` gives it.
        values: the kind that the inputs hold, as a failure names it. On ties and bounds, for
            instance, a result must be that of the right side.
        wanted: the inputs whose gradients to check. The gradient column takes all by default.
        upstream: with `wanted`, a gradient or None for each output.
    """
    library, _, name = getattr(function, "operator_name", "").rpartition("::")
    if not library:
        raise TypeError(f"function: expected an operator from oneop.load, got {function!r}")
    binding = binding_of(library, name)
    inputs, outputs = [port.name for port in binding.operator.inputs], binding.operator.outputs
    _one_of("column", column, list(columns.TITLES))
    _one_of("values", values, list(BY_NAME))
    for item in wanted:
        _one_of("wanted", item, inputs)
    if len(upstream) != (len(outputs) if wanted else 0):
        raise ValueError("upstream: expected a gradient or None for each output, beside `wanted`")
    case = cases.from_keywords(binding.operator, arguments).but(
        values=BY_NAME[values],
        promised=True,
        thorough=not wanted,
        wanted=tuple(map(inputs.index, wanted)),
        upstream=tuple(upstream),
    )
    simulation = _simulation(library) if column in columns.SANITIZED else Path()
    try:
        return cells.run(Exam(binding, function, only=case), column, simulation)
    except MismatchError as problem:
        raise AssertionError(f"{problem}\n  in {case}") from None
    except UnjudgedError:
        return 0.0
    except SkippedError as reason:
        raise OneopError(f"{name}: the {column} column cannot run: {reason}") from None
