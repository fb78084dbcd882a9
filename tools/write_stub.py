"""Writes the stubs of the built-in operators' modules, from the installed library's signatures."""

from pathlib import Path

from oneop._core import registry, signatures

for module, style in (
    ("ops", signatures.TORCH),
    ("numpy", signatures.NUMPY),
    ("jax", signatures.JAX),
):
    stub = signatures.stub(registry.built_in().forward_operators, style)
    if module == "numpy":
        stub += (
            "\ndef get_num_threads() -> int: ...\ndef set_num_threads(count: int) -> None: ...\n"
        )
    (Path(__file__).parents[1] / "python" / "oneop" / f"{module}.pyi").write_text(stub)
