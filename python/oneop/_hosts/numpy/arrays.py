"""Makes a caller's values into arrays that the library can read where they lie."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy

from oneop._core import abi, values
from oneop._core.abi import Flag
from oneop._core.table import Operator, Port
from oneop._errors import ArgumentError

# The table's number for each dtype that has been met, or 0.
NUMBERS: dict[Any, int] = {}
_DTYPES: dict[int, Any] = {}


def dtype_named(name: str) -> Any:
    if name.startswith(("bfloat", "float8")):
        import ml_dtypes  # NumPy has none

        return numpy.dtype(getattr(ml_dtypes, name))
    return numpy.dtype(name)


def allocate(number: int, shape: tuple[int, ...], strides: tuple[int, ...] | None) -> Any:
    """The strides count elements, and leave no gaps. None means row-major."""
    if number not in _DTYPES:
        _DTYPES[number] = dtype_named(abi.DTYPES[number])
        NUMBERS[_DTYPES[number]] = number
    dtype = _DTYPES[number]
    if strides is None or 0 in shape:
        return numpy.empty(shape, dtype)
    return numpy.ndarray(shape, dtype, strides=[stride * dtype.itemsize for stride in strides])


def is_literal(value: Any) -> bool:
    return isinstance(value, list | tuple | range | int | float)


def _takes_coordinates(port: Port) -> bool:
    """Matrices and points are never half precision, and integers convert to them exactly."""
    return set(port.dtypes) == {"float32", "float64"}


def as_array(operator: Operator, port: Port, value: Any) -> Any:
    if isinstance(value, numpy.ndarray) and hasattr(value, "mask"):
        raise ArgumentError(
            f"{operator.qualified_name}: {port.name}: expected an array with no mask: use filled()"
        )
    try:
        array = numpy.asarray(value)
    except (ValueError, TypeError, RuntimeError) as problem:
        raise values.not_a_tensor(operator, port, value) from problem
    if array.dtype.kind in "OSU" or array.dtype.names:
        raise values.not_a_tensor(operator, port, value)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def with_fitting_dtypes(
    operator: Operator,
    arrays: Sequence[Any],
    untyped: Sequence[bool],
    supported: Callable[[Any], Any] = lambda dtype: dtype,
) -> list[Any]:
    """Lists, and integer coordinates, take the dtype that their place in the call asks for.

    `untyped` marks the arrays whose dtype the caller did not choose. `supported` gives the host's
    nearest dtype.
    """
    adaptable = [
        array is not None
        and Flag.MUTATED not in port.flags
        and (is_untyped or (_takes_coordinates(port) and array.dtype.kind in "iu"))
        for port, array, is_untyped in zip(operator.inputs, arrays, untyped, strict=True)
    ]
    chosen = {
        port.variable: array.dtype
        for port, array, adapts in zip(operator.inputs, arrays, adaptable, strict=True)
        if array is not None and not adapts
    }
    fitted = list(arrays)
    for i, (port, array) in enumerate(zip(operator.inputs, arrays, strict=True)):
        if not adaptable[i]:
            continue
        if port.variable not in chosen:
            names = ("float64", "float32") if port.floating else (array.dtype.name,)
            name = next((name for name in names if name in port.dtypes), port.dtypes[0])
            chosen[port.variable] = supported(dtype_named(name))
        with numpy.errstate(invalid="ignore"):
            converted = array.astype(chosen[port.variable])
        if "float" in converted.dtype.name or (converted == array).all():
            fitted[i] = converted
    return fitted


def _check_writable(operator: Operator, port: Port, array: Any) -> None:
    is_plain = isinstance(array, numpy.ndarray) and array.dtype.isnative
    if not (is_plain and array.flags.writeable and array.flags.aligned):
        raise ArgumentError(
            f"{operator.qualified_name}: {port.name}: expected a writable, aligned array in this "
            "machine's byte order, since it is changed in place"
        )


def convert(operator: Operator, given: Sequence[Any]) -> list[Any]:
    """Copies only what the kernel could not read, or would overwrite."""
    for i in operator.mutated:
        _check_writable(operator, operator.inputs[i], given[i])
    pairs = zip(operator.inputs, given, strict=True)
    arrays = [None if value is None else as_array(operator, port, value) for port, value in pairs]
    arrays = with_fitting_dtypes(operator, arrays, list(map(is_literal, given)))
    for i, (port, array) in enumerate(zip(operator.inputs, arrays, strict=True)):
        if array is None:
            continue
        NUMBERS.setdefault(array.dtype, abi.DTYPE_NUMBERS.get(array.dtype.name, 0))
        if i not in operator.mutated and (
            not array.flags.aligned
            or any(stride % array.itemsize for stride in array.strides)
            or (Flag.CONTIGUOUS in port.flags and not array.flags.c_contiguous)
            or any(numpy.may_share_memory(array, arrays[other]) for other in operator.mutated)
        ):
            arrays[i] = array.copy()
    return arrays
