"""NumPy's column in `oneop check`."""

from typing import Any

from oneop._core import registry
from oneop._core.abi import Flag
from oneop._hosts.common.subject import SkippedError, Subject, require


def numpy(subject: Subject) -> float:
    """Each case runs again with every stride negative, which PyTorch never passes."""
    operator = subject.operator
    file = registry.current[operator.library]
    if "cpu" not in operator.devices:
        raise SkippedError("no CPU kernel, which this column runs")
    require("numpy", "ml_dtypes")
    from oneop._hosts.numpy.functions import convert_and_run, runner

    def backwards(array: Any) -> Any:
        axes = (*[slice(None, None, -1)] * array.ndim, ...)
        return array[axes].copy()[axes]

    run, errors = runner(file, operator), [0.0]
    for case in subject.dense_cases():
        for reverse in (False, True):
            inputs = [
                backwards(array)
                if reverse and array is not None and Flag.CONTIGUOUS not in port.flags
                else array
                for port, array in zip(operator.inputs, subject.arrays(case), strict=True)
            ]
            results = convert_and_run(
                operator, run, None, *operator.arrange(inputs, case.attributes)
            )
            outputs = [*results, *(inputs[i] for i in operator.mutated)]
            errors.append(subject.compare_with_kernel(outputs, case))
    return max(errors)
