"""JAX's column in `oneop check`."""

from oneop._core import registry
from oneop._hosts.common.subject import SkippedError, Subject, require


def jax(subject: Subject) -> float:
    operator = subject.operator
    file = registry.current[operator.library]
    if "cpu" not in operator.devices:
        raise SkippedError("no CPU kernel, which this column runs")
    require("jax")
    from jax import config

    from oneop._hosts.jax.functions import outputs

    config.update("jax_platforms", "cpu")
    config.update("jax_enable_x64", True)
    return max(
        subject.compare_with_kernel(
            outputs(file, operator, *operator.arrange(subject.arrays(case), case.attributes)), case
        )
        for case in subject.few_cases(12)
    )
