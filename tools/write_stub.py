"""Writes python/oneop/ops.pyi from the installed library's signatures."""

from pathlib import Path

from oneop._core import registry, signatures

stub = signatures.stub(registry.built_in().forward_operators)
(Path(__file__).parents[1] / "python" / "oneop" / "ops.pyi").write_text(stub)
