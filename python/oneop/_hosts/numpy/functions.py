"""Generates an operator's typed function on NumPy's arrays."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from oneop._core import signatures, values
from oneop._core.files import LibraryFile
from oneop._core.table import Described, Operator
from oneop._errors import ArgumentError
from oneop._hosts.common import functions
from oneop._hosts.numpy import arrays, threads

# src/hosts/numpy/function.cc reads these by position.
_HELPERS = (numpy.ndarray, numpy.memmap, "dtype", arrays.NUMBERS, arrays.allocate)


def _targets(
    operator: Operator, out: Any, inputs: Sequence[Any], attributes: Sequence[Any]
) -> list[Any]:
    """The caller's array for each output, or None."""
    targets: list[Any] = [None] * operator.result_count
    if out is None:
        return targets
    start = f"{operator.qualified_name}: {signatures.out_name(operator)}: expected"
    returned = signatures.returned_outputs(operator)
    given = out if isinstance(out, tuple) else (out,)
    if len(given) != len(returned):
        raise ArgumentError(f"{start} a tuple of {len(returned)} arrays, got {len(given)}")
    described = [None if x is None else Described(x.dtype.name, x.shape) for x in inputs]
    outputs = operator.infer(described, attributes)
    for i, array in zip(returned, given, strict=True):
        if not isinstance(array, numpy.ndarray) or not array.flags.writeable:
            raise ArgumentError(f"{start} a writable array")
        if (array.dtype.name, list(array.shape)) != (outputs[i].dtype, outputs[i].shape):
            raise ArgumentError(
                f"{start} {outputs[i].dtype} {outputs[i].shape}, "
                f"got {array.dtype.name} {list(array.shape)}"
            )
        targets[i] = array
    return targets


def convert_and_run(operator: Operator, run: Callable[..., Any], out: Any, *args: Any) -> list[Any]:
    """For the calls that the library does not take as they are."""
    given, attributes = operator.complete(args)
    inputs, settings = arrays.convert(operator, given), values.checked(operator, attributes)
    targets = _targets(operator, out, inputs, settings)
    results = list(run(*operator.arrange(inputs, settings), *targets))
    for i, target in enumerate(targets):
        if target is not None and target is not results[i]:
            target[...] = results[i]
            results[i] = target
    return results


def runner(file: LibraryFile, operator: Operator) -> Callable[..., Any]:
    maker = file.handle.oneop_numpy_function
    return functions.native(
        maker, operator, ctypes.py_object(_HELPERS), ctypes.pointer(threads.COUNT)
    )


def _generate(file: LibraryFile, operator: Operator) -> Callable[..., Any]:
    run = runner(file, operator)
    names = ", ".join(argument.name for argument in operator.arguments)
    out = signatures.out_name(operator) if signatures.returned_outputs(operator) else "None"
    must_convert = " or ".join(
        [
            f"{out} is not None",
            *(f"not _is_writable({operator.inputs[i].name})" for i in operator.mutated),
        ]
    )
    body = [
        f"_results = _declined if {must_convert} else _run({names})",
        "if _results is _declined:",
        f"    _results = _convert_and_run({out}, {names})",
        f"return {signatures.returned(operator)}",
    ]
    scope = {
        "_run": run,
        "_first": lambda array, count: array[:count],
        "_declined": NotImplemented,
        "_convert_and_run": functools.partial(convert_and_run, operator, run),
        "_is_writable": lambda array: isinstance(array, numpy.ndarray) and array.flags.writeable,
    }
    return functions.define(file, operator, "numpy", signatures.NUMPY, body, scope)


@functools.cache
def typed_functions(file: LibraryFile) -> dict[str, Callable[..., Any]]:
    return {operator.name: _generate(file, operator) for operator in file.forward_operators}
