"""JAX."""

from oneop._hosts.common.host import Host

HOST: Host = Host(
    "jax",
    "JAX",
    ("jaxlib",),
    "oneop_xla_cpu",
    typed_functions=lambda file: HOST.part("functions").typed_functions(file),
    checks={"jax": "JAX"},
)
