"""The eager column of `oneop check`: the CPU kernel's values, memory and threads."""

import functools

import torch
from torch import Tensor

from oneop._check import batches, guarded, results, threads, values
from oneop._check.cases import Case
from oneop._check.exam import Exam, UnjudgedError
from oneop._check.results import Results
from oneop._core.abi import Flag
from oneop._hosts.torch.mutation import as_tuple


def _in_place(exam: Exam, case: Case) -> tuple[Tensor, ...]:
    """The kernel's outputs, where it writes through the strides of the case's own tensors."""
    inputs, mutated = list(case.inputs), exam.operator.mutated
    for i in mutated:
        tensor, strides = inputs[i], inputs[i].stride()
        if 0 in strides or Flag.CONTIGUOUS in exam.operator.inputs[i].flags:
            inputs[i] = tensor.new_empty(tensor.shape).copy_(tensor)
        else:
            inputs[i] = tensor.new_empty_strided(tensor.shape, strides).copy_(tensor)
    return *as_tuple(exam.binding.call(inputs, case.attributes)), *[inputs[i] for i in mutated]


def _run(exam: Exam, case: Case) -> list[Results]:
    if "cpu" not in exam.operator.devices:  # the reference serves, and may refuse
        outputs = exam.outputs(case)
        return [] if outputs is None else [results.named(case, outputs)]
    has_tasks = guarded.check_memory(case, exam.witness)
    found = [results.of(exam.binding.outputs, case)]
    if has_tasks:
        found += threads.on_several(exam.binding, case, found[0])
    if exam.operator.mutated:
        found.append(results.named(case, _in_place(exam, case)))
    if case.values is values.ORDINARY and (case.thorough or (case.is_dense and case.size < 500)):
        batches.check_independence(case, exam.kernel)
    return found


def _widest_float(exam: Exam) -> torch.dtype | None:
    """The dtype in which the kernel can be its own oracle, if it has a narrower one too."""
    for port in exam.operator.inputs:
        floats = [getattr(torch, name) for name in port.dtypes if "float" in name]
        if len(floats) > 1 and (widest := max(floats, key=lambda d: d.itemsize)).itemsize > 2:
            return widest
    return None


def eager(exam: Exam) -> float:
    exam.need_cpu()
    worst = exam.examine(exam.cases(), functools.partial(_run, exam))
    if "cpu" not in exam.operator.devices:
        exam.remark("no CPU kernel: this column ran the reference")
    if exam.binding.reference is None:
        if (widest := _widest_float(exam)) is None:
            raise UnjudgedError(
                "no reference, and no wider dtype: memory, strides and threads were checked, "
                "but not values"
            )
        name = str(widest).removeprefix("torch.")
        exam.remark(f"no reference: judged by its own {name} kernel, so a wrong formula would pass")
    return worst
