"""NumPy."""

from oneop._hosts.common.host import Host

HOST: Host = Host(
    "numpy",
    "NumPy",
    ("numpy",),
    "oneop_numpy_function",
    typed_functions=lambda file: HOST.part("functions").typed_functions(file),
    checks={"numpy": "NumPy"},
)
