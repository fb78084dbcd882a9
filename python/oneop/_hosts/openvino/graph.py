"""Says whether OpenVINO compiles a model, by asking it, and what it would misread."""

import importlib.util
from collections.abc import Iterator

import onnx

from oneop._hosts.common.inspection import Finding, Model
from oneop._hosts.openvino.bridge import own_core

OWN_DOMAINS = ("com.microsoft", "org.openvinotoolkit")


def prepare(model: onnx.ModelProto) -> None:
    """It reads what PyTorch writes."""


def _compiling(model: Model) -> Iterator[Finding]:
    if importlib.util.find_spec("openvino") is None:
        yield Finding("warning", "OpenVINO was not asked, since it is not installed", "Install it")
        return
    core = own_core()
    try:
        core.compile_model(core.read_model(model.path), "CPU")
    except RuntimeError as problem:
        lines = [line.strip() for line in str(problem).splitlines()]
        reason = " ".join(line for line in lines if line and not line.startswith("Exception from"))
        yield Finding(
            "refused",
            f"OpenVINO cannot compile it: {reason[:600].rstrip('.')}",
            "Correct the file, or give verify each library that it needs, with --library",
        )


def findings(model: Model) -> Iterator[Finding]:
    for node, operator in model.kernel_nodes():
        if "cpu" not in operator.devices:
            yield Finding(
                "refused", f"{node.op_type} has no CPU kernel", "Export with portable=True"
            )
    if model.has_doubles():
        yield Finding("warning", "float64 would be rounded to float32", "Check that precision")
    yield from _compiling(model)


def command(model: Model) -> str:
    return ""
