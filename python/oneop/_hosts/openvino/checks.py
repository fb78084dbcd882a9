"""OpenVINO's column in `oneop check`."""

from typing import Any

from oneop._errors import BuildError
from oneop._hosts.common.subject import SkippedError, Subject, require, single_node
from oneop._hosts.openvino.bridge import compiler, own_core

# Its CPU plugin rounds float64 to float32, and its Python arrays have no bfloat16.
_LEFT_OUT = ("float64", "bfloat16")
_FLOAT8 = {"float8_e4m3fn": "f8e4m3", "float8_e5m2": "f8e5m2"}  # which its arrays hold as bytes


def _lent(array: Any) -> Any:
    from openvino import Shape, Tensor, Type

    if array.dtype.name not in _FLOAT8:
        return array
    return Tensor(array.view("uint8"), Shape(array.shape), getattr(Type, _FLOAT8[array.dtype.name]))


def _received(array: Any, type_name: str) -> Any:
    names = [name for name, theirs in _FLOAT8.items() if theirs == type_name]
    return array.view(names[0]) if names else array


def openvino(subject: Subject) -> float:
    if "cpu" not in subject.operator.devices:
        raise SkippedError("no CPU kernel, which this column runs")
    require("openvino", "onnx")
    try:
        compiler()
    except BuildError as problem:
        raise SkippedError(str(problem)) from None
    core, errors = own_core(), []
    for case in subject.few_cases(24, without=_LEFT_OUT):
        inputs = [x for x in subject.arrays(case) if x is not None]
        if inputs[0].dtype == "int64":  # refused as data that would be narrowed
            continue
        model = core.read_model(single_node(subject, case))
        types = [output.element_type.get_type_name() for output in model.outputs]
        if "bf16" in types:
            continue
        results = core.compile_model(model, "CPU")(list(map(_lent, inputs))).to_tuple()
        errors.append(subject.compare_with_kernel(list(map(_received, results, types)), case))
    if not errors:
        raise SkippedError("no case without float64 or bfloat16")
    return max(errors)
