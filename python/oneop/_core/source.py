"""Runs generated or embedded Python."""

import linecache
import sys
from types import ModuleType
from typing import Any


def execute(source: str, name: str, scope: dict[str, Any] | None = None) -> dict[str, Any]:
    """Runs source as a module that tracebacks, TorchScript and the compiler can all read."""
    filename = f"<{name}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(scope or {})
    exec(compile(source, filename, "exec"), vars(module))
    return vars(module)
