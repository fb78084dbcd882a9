"""Runs a function once a module has been imported, without importing it."""

from collections.abc import Callable

import wrapt


def after_import(name: str, action: Callable[[], object]) -> None:
    wrapt.register_post_import_hook(lambda module: action(), name)
