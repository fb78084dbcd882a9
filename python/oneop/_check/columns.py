"""The columns of `oneop check`, by their keys. It imports no runtime."""

from oneop import _hosts

TITLES = {
    "eager": "eager",
    "gradient": "gradient",
    "compile": "compile",
    "torchscript": "TorchScript",
    **{key: title for host in _hosts.every() for key, title in host.checks.items()},
    "cuda": "CUDA",
    "threads": "threads",
    "simulated": "CUDA (simulated)",
}
# These are quick, and find most faults, so they run for every operator before any other does.
FIRST = ("eager", "gradient")
# These need a build for ThreadSanitizer.
SANITIZED = ("threads", "simulated")
