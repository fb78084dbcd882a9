"""ONNX Runtime's columns in `oneop check`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from oneop._hosts.common.subject import SkippedError, Subject, require, single_node

_NEEDED = ("onnxruntime", "onnx", "onnxscript")


def _run(model: Path | bytes, inputs: Sequence[Any]) -> Any:
    from oneop._hosts.onnxruntime.run import run_session
    from oneop._hosts.onnxruntime.session import open_session

    opened = open_session(model, providers=["CPUExecutionProvider"])
    names = (value.name for value in opened.get_inputs())
    return run_session(opened, dict(zip(names, inputs, strict=True)))


def onnxruntime(subject: Subject) -> float:
    if "cpu" not in subject.operator.devices:
        raise SkippedError("no CPU kernel, which this column runs")
    require(*_NEEDED)
    errors = [
        subject.compare_with_kernel(
            _run(single_node(subject, case), [x for x in case.inputs if x is not None]), case
        )
        for case in subject.dense_cases()
    ]
    return max(*errors, subject.through_onnx(_run, portable=False))


def portable(subject: Subject) -> float:
    require(*_NEEDED)
    return subject.through_onnx(_run, portable=True)
