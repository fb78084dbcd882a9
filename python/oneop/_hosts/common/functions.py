"""What the typed functions of the hosts have in common."""

import ctypes
from collections.abc import Callable
from typing import Any

from oneop._core import signatures, values
from oneop._core.files import LibraryFile
from oneop._core.source import execute
from oneop._core.table import Operator


def native(maker: Any, operator: Operator, *arguments: Any) -> Any:
    """Has the library make a Python function. Each argument is a ctypes value."""
    given = (ctypes.pointer(operator.raw), *arguments, ctypes.py_object(values.ERRORS))
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, *map(type, given))
    return prototype(ctypes.cast(maker, ctypes.c_void_p).value or 0)(*given)


def define(
    file: LibraryFile,
    operator: Operator,
    host: str,
    style: signatures.Style,
    body: list[str],
    scope: dict[str, Any],
) -> Callable[..., Any]:
    """The names in `scope` start with an underscore, as no argument's does."""
    body = ["if _file.retired:", "    _file.refuse_if_retired(_operator)", *body]
    scope = scope | {"_file": file, "_operator": operator}
    lines = ["from __future__ import annotations", signatures.header(operator, style)]
    source = "\n".join([*lines, *(f"    {line}" for line in body), ""])
    module = f"oneop_function_{host}_{operator.library}_{operator.name}"
    function = execute(source, module, scope)[operator.name]
    function.__doc__ = signatures.docstring(operator)
    return function
