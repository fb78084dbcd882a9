"""Says whether ONNX Runtime loads a model, by asking it, and what it would misread."""

import collections
from collections.abc import Iterator

import onnx
import onnxruntime

from oneop._hosts.common.inspection import Finding, Model
from oneop._hosts.onnxruntime.session import open_session

OWN_DOMAINS = ("ai.onnx.ml", "com.microsoft")


def prepare(model: onnx.ModelProto) -> None:
    """It reads what PyTorch writes."""


def providers(model: Model) -> list[str]:
    """The CPU, unless an operator has only a CUDA kernel."""
    cuda = any("cpu" not in operator.devices for _, operator in model.kernel_nodes())
    wanted = ["CUDAExecutionProvider"] * cuda + ["CPUExecutionProvider"]
    return [name for name in wanted if name in onnxruntime.get_available_providers()]


def _loading(model: Model) -> Iterator[Finding]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # the exception says it all
    try:
        open_session(model.path, options, providers(model))
    except Exception as problem:
        reason = " ".join(str(problem).split()).rstrip(".")
        yield Finding(
            "refused",
            f"ONNX Runtime {onnxruntime.__version__} cannot load it: {reason}",
            "Correct the file, or give verify each library that it needs, with --library",
        )


def findings(model: Model) -> Iterator[Finding]:
    yield from _loading(model)
    overloads = collections.Counter((each.domain, each.name) for each in model.proto.functions)
    for (domain, name), count in overloads.items():
        if count > 1:
            yield Finding(
                "misread",
                f"{count} functions {name} differ only by overload, and one body would run for all",
                "Inline them",
            )
        if (domain, name) in model.operators:
            yield Finding(
                "warning",
                f"a loaded library's kernel replaces the function {name}, in every dtype",
                "Keep kernel nodes or inline the function",
            )


def command(model: Model) -> str:
    return ""
