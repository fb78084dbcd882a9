"""OpenVINO's column in `oneop check`."""

from oneop._core.toolchain import Toolchain
from oneop._errors import BuildError
from oneop._hosts.common.subject import SkippedError, Subject, require, single_node
from oneop._hosts.openvino.bridge import own_core

# Its CPU plugin rounds float64 to float32, and its Python arrays have no bfloat16.
_LEFT_OUT = ("float64", "bfloat16")


def openvino(subject: Subject) -> float:
    if "cpu" not in subject.operator.devices:
        raise SkippedError("no CPU kernel, which this column runs")
    require("openvino", "onnx")
    try:
        Toolchain.find(cuda=False)
    except BuildError:
        raise SkippedError("no C++ compiler for the bridge") from None
    core, errors = own_core(), []
    for case in subject.few_cases(24, without=_LEFT_OUT):
        inputs = [x for x in subject.arrays(case) if x is not None]
        if inputs[0].dtype == "int64":  # refused as data that would be narrowed
            continue
        model = core.read_model(single_node(subject, case))
        if any(output.element_type.get_type_name() == "bf16" for output in model.outputs):
            continue
        results = core.compile_model(model, "CPU")(
            [x for x in subject.arrays(case) if x is not None]
        )
        errors.append(subject.compare_with_kernel(results.to_tuple(), case))
    if not errors:
        raise SkippedError("no case without float64 or bfloat16")
    return max(errors)
