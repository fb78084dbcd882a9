"""Puts the built-in operators into models of the `transformers` package."""

from oneop.transformers._patch import patch

__all__ = ["patch"]
