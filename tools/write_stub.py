"""Writes python/oneop/ops.pyi from the installed library's signatures."""

from pathlib import Path

from oneop import _library
from oneop._core import signatures

stub = signatures.stub(_library.open_file(None).forward_operators)
(Path(__file__).parents[1] / "python" / "oneop" / "ops.pyi").write_text(stub)
