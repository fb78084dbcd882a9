"""The CUDA column of `oneop check`: the kernels on a GPU, judged as the CPU's are."""

import functools
from collections.abc import Iterable

import torch
from torch import Tensor

from oneop._check import gradients, guarded, results
from oneop._check.cases import Case
from oneop._check.exam import Exam
from oneop._check.results import Results
from oneop._hosts.common.subject import SkippedError


def _on_cuda(tensor: Tensor) -> Tensor:
    """With the same strides and offset, which .cuda() would not keep."""
    memory = tensor.new_empty(0).set_(tensor.untyped_storage()).cuda()
    return memory.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def has_backward(exam: Exam, device: str) -> bool:
    """A kernel on this device, with an oracle for it."""
    backward = exam.binding.backward
    if backward is None or device not in backward.operator.source_devices:
        return False
    return "cpu" in backward.operator.devices or exam.binding.reference is not None


def _run(exam: Exam, case: Case) -> list[Results]:
    if (outputs := exam.outputs(case)) is None:  # a GPU's kernel cannot refuse data
        return []
    call = moved = case.map(_on_cuda)
    if case.wanted:
        call = results.backward_call(exam.binding, moved, exam.kernel(moved))
    guarded.check_memory(call, exam.witness)
    found = results.of(exam.binding.outputs, moved)
    return [found] if not case.wanted or gradients.can_be_judged(case, outputs) else []


def cuda(exam: Exam, cases: Iterable[Case] | None = None) -> float:
    if "cuda" not in exam.operator.devices:
        raise SkippedError("no CUDA kernel in this build")
    if not torch.cuda.is_available():
        raise SkippedError("no GPU")
    exam.need_cpu()
    cases = list(exam.cases() if cases is None else cases)
    if has_backward(exam, "cuda") and not cases[0].wanted:
        cases += list(gradients.backward_passes(exam, cases))
    return exam.examine(cases, functools.partial(_run, exam))
