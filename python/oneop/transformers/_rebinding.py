"""Copies of transformers' functions that call oneop's replacements.

A layer reaches the code to replace through a global name, which every model in the process shares.
So a patched layer runs the same code objects with globals of its own.
"""

import functools
import inspect
import types
from typing import Any

import torch

from oneop.transformers import _replacements
from oneop.transformers._replacements import FUNCTIONS, Function


class UnsupportedError(Exception):
    """Why a layer is left as it is."""


def plain(function: Any) -> Any:
    """A function without its decorators, one of which turns it into a module."""
    if isinstance(function, torch.nn.Module):
        function = inspect.getclosurevars(type(function).forward).nonlocals.get("func")
    return inspect.unwrap(function)


def _names_in(function: Any) -> set[str]:
    """The globals and attributes that a function names, in its comprehensions too."""

    def walk(code: types.CodeType) -> set[str]:
        inner = (walk(item) for item in code.co_consts if isinstance(item, types.CodeType))
        return set(code.co_names).union(*inner)

    function = plain(function)
    return walk(function.__code__) if inspect.isfunction(function) else set()


def require_agreement(original: Any, replacement: Function, name: str) -> None:
    original = plain(original)
    if not (inspect.isfunction(original) and _replacements.agrees(original, replacement)):
        raise UnsupportedError(f"this release's {name} is not the function that oneop knows")


def _standing_in(original: Function, replacement: Function) -> Function:
    """Only the original knows what to do with a keyword that its signature does not list."""
    known = tuple(inspect.signature(replacement).parameters)

    def call(*args: Any, **kwargs: Any) -> Any:
        function = replacement if all(name in known for name in kwargs) else original
        return function(*args, **kwargs)

    return call


def _with_globals(function: Any, changes: dict[str, Any]) -> Function:
    """A copy of a function, inside copies of its decorators."""
    if not inspect.isfunction(function):
        raise UnsupportedError("its forward has a decorator that oneop does not know")
    scope, cells = function.__globals__, list(function.__closure__ or ())
    inner = getattr(function, "__wrapped__", None)
    if inner is None:
        scope = scope | changes
        # Given a module's name, torch.compile may read that module's globals in place of these.
        del scope["__name__"]
    else:
        holders = [i for i, cell in enumerate(cells) if _holds(cell, inner)]
        if not holders:
            raise UnsupportedError("its forward has a decorator that oneop does not know")
        inner = _with_globals(inner, changes)
        for i in holders:
            cells[i] = types.CellType(inner)
    # torch.compile keeps its graphs with a code object, so the copy gets one of its own.
    copy = types.FunctionType(
        function.__code__.replace(), scope, None, function.__defaults__, tuple(cells)
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    functools.update_wrapper(copy, function)
    if inner is None:
        del copy.__wrapped__  # type: ignore[attr-defined]
    else:
        copy.__wrapped__ = inner  # type: ignore[attr-defined]
    return copy


def _holds(cell: types.CellType, value: Any) -> bool:
    try:
        return cell.cell_contents is value
    except ValueError:  # an empty cell
        return False


# It keeps the cache's books around the scan, and stays transformers' own.
_SCAN_DRIVER = "mamba_scan_forward"
_FUSED_MIXER = "mamba_inner_fn"


def reached(function: Any) -> set[str]:
    """The names of the replaceable functions that a forward calls."""
    names = _names_in(function)
    scope = getattr(plain(function), "__globals__", {})
    found = names & FUNCTIONS.keys() & scope.keys()
    if _SCAN_DRIVER in names & scope.keys() and scope[_SCAN_DRIVER] is not function:
        found |= reached(scope[_SCAN_DRIVER])
    return found


def rebound(function: Any) -> Function:
    """A copy of a forward that calls the replacements."""
    scope = plain(function).__globals__
    changes: dict[str, Any] = {}
    for name in sorted(_names_in(function) & scope.keys()):
        if name in FUNCTIONS:
            require_agreement(scope[name], FUNCTIONS[name], name)
            changes[name] = _standing_in(scope[name], FUNCTIONS[name])
        elif name == _SCAN_DRIVER and reached(scope[name]):
            changes[name] = rebound(plain(scope[name]))
        elif name == _FUSED_MIXER and not _names_in(scope[name]):  # its fallback computes nothing
            changes[name] = _replacements.no_fused_mixer
    return _with_globals(function, changes)
