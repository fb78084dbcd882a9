"""ONNX Runtime's columns in `oneop check`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from oneop._core import abi
from oneop._hosts.common.nodes import node_attributes
from oneop._hosts.common.subject import SkippedError, Subject, require

_NEEDED = ("onnxruntime", "onnx", "onnxscript")


def _run(model: Path | bytes, inputs: Sequence[Any]) -> Any:
    from oneop._hosts.onnxruntime.run import run_session
    from oneop._hosts.onnxruntime.session import open_session

    opened = open_session(model, providers=["CPUExecutionProvider"])
    names = (value.name for value in opened.get_inputs())
    return run_session(opened, dict(zip(names, inputs, strict=True)))


def _single_node(subject: Subject, case: Any) -> Any:
    from onnx import helper

    operator = subject.operator
    pairs = list(zip(operator.inputs, case.inputs, strict=True))
    feeds = {port.name: tensor for port, tensor in pairs if tensor is not None}
    inputs = [
        helper.make_tensor_value_info(
            name, abi.DTYPE_NUMBERS[str(tensor.dtype).removeprefix("torch.")], tensor.shape
        )
        for name, tensor in feeds.items()
    ]
    names = [port.name if port.name in feeds else "" for port in operator.inputs]
    outputs = [port.name for port in operator.outputs]
    node = helper.make_node(operator.onnx_type, names, outputs, domain=operator.library)
    attributes = node_attributes(operator, case.attributes)
    node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
    graph = helper.make_graph(
        [node], "check", inputs, list(map(helper.make_empty_tensor_value_info, outputs))
    )
    imports = [helper.make_opsetid("", 18), helper.make_opsetid(operator.library, subject.version)]
    model = helper.make_model(graph, opset_imports=imports, ir_version=8)
    return _run(model.SerializeToString(), list(feeds.values()))


def onnxruntime(subject: Subject) -> float:
    if "cpu" not in subject.operator.devices:
        raise SkippedError("no CPU kernel, which this column runs")
    require(*_NEEDED)
    errors = [
        subject.compare_with_kernel(_single_node(subject, case), case)
        for case in subject.dense_cases()
    ]
    return max(*errors, subject.through_onnx(_run, portable=False))


def portable(subject: Subject) -> float:
    require(*_NEEDED)
    return subject.through_onnx(_run, portable=True)
