"""The gradient column of `oneop check`, and the backward passes that other columns try."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from oneop._check import differences, guarded, layouts, results, threads, values
from oneop._check.cases import Case
from oneop._check.exam import Exam, UnjudgedError
from oneop._check.plan import Role
from oneop._check.results import Results
from oneop._core import signatures
from oneop._hosts.common.subject import SkippedError
from oneop._hosts.torch.binding import Binding

_BY_DIFFERENCES = "no reference: judged by finite differences of the forward kernel"


def differentiable(binding: Binding, case: Case) -> tuple[int, ...]:
    """The inputs whose gradients the backward operator gives, or all if there is none.

    Asking for any other would send the whole backward pass to the reference.
    """
    ports = () if binding.backward is None else binding.backward.operator.outputs
    served = sorted(port.wired_to for port in ports) or range(len(case.inputs))
    return tuple(i for i in served if (x := case.inputs[i]) is not None and x.is_floating_point())


def _upstream(case: Case, outputs: Sequence[Tensor]) -> tuple[Tensor | None, ...]:
    """The same each time. It is positive where errors should add up, and not cancel."""
    generator, visible = torch.Generator().manual_seed(0), signatures.visible_outputs(case.operator)

    def draw(output: Tensor) -> Tensor:
        if case.values is values.POSITIVE or case.values.exact:
            return (0.25 + torch.rand(output.shape, generator=generator) / 2).to(output.dtype)
        return torch.randn(output.shape, generator=generator).to(output.dtype)

    return tuple(
        draw(y) if i in visible and y.is_floating_point() else None for i, y in enumerate(outputs)
    )


def _as_from_a_sum(gradient: Tensor) -> Tensor:
    """`y.sum().backward()` gives one whose strides are all 0."""
    return gradient.new_ones(()).expand(gradient.shape)


_UPSTREAM_LAYOUTS = (_as_from_a_sum, layouts.sliced, layouts.reordered, layouts.expanded)


def _relaid(case: Case, turn: int) -> Case:
    layout = _UPSTREAM_LAYOUTS[turn % len(_UPSTREAM_LAYOUTS)]
    return case.but(upstream=tuple(None if dy is None else layout(dy) for dy in case.upstream))


def _every_way(case: Case) -> Iterator[Case]:
    """With some inputs frozen, with each layout upstream, and with only one output in the loss."""
    wanted, case = case.wanted, case.but(thorough=False)
    sizes = {1, len(wanted) - 1} - {0, len(wanted)}
    for size in sorted(sizes):
        yield from (case.but(wanted=some) for some in itertools.combinations(wanted, size))
    yield from (_relaid(case, turn) for turn in range(len(_UPSTREAM_LAYOUTS)))
    flowing = [i for i, gradient in enumerate(case.upstream) if gradient is not None]
    for only in flowing if len(flowing) > 1 else ():
        upstream = tuple(dy if i == only else None for i, dy in enumerate(case.upstream))
        yield case.but(upstream=upstream)


def backward_passes(exam: Exam, cases: Iterable[Case]) -> Iterator[Case]:
    """Those of these calls that have a gradient, with one asked for."""
    for turn, case in enumerate(cases):
        if case.wanted:
            yield case
            continue
        wanted = differentiable(exam.binding, case)
        if not wanted or case.values.remote or not exam.is_safe(case):
            continue
        upstream = _upstream(case, exam.outputs(case) or ())
        if all(gradient is None for gradient in upstream):
            continue
        case = case.but(wanted=wanted, upstream=upstream)
        is_small = case.values is values.ORDINARY and case.size < 5000
        yield _relaid(case, turn) if is_small and not case.is_dense and turn % 3 else case
        if case.thorough:
            yield from _every_way(case)


def can_be_judged(case: Case, outputs: Sequence[Tensor]) -> bool:
    """A gradient has no one right value beside a NaN or an infinity, or an output's overflow."""
    if case.values is values.ORDINARY:
        return True
    tensors = (*case.tensors, *outputs) if case.values.alone else outputs
    return all(x.isfinite().all() for x in tensors if x.is_floating_point())


def _run(exam: Exam, case: Case) -> list[Results]:
    binding, outputs = exam.binding, exam.kernel(case)
    with exam.witness.during("in the backward kernel"):
        backward = results.backward_call(binding, case, outputs)
        has_tasks = guarded.check_memory(backward, exam.witness)
        if not can_be_judged(case, outputs):
            return []
        found = [results.of(binding.outputs, case)]
        if has_tasks:
            found += threads.on_several(binding, case, found[0])
    needs_differences = not binding.reference and case.values is values.ORDINARY and case.is_dense
    if needs_differences and differences.check(binding, exam.by_kernel.widened(case)):
        exam.remark(_BY_DIFFERENCES)
    return found


def _by_reference(exam: Exam, case: Case) -> list[Results]:
    """The reference must take what a caller may pass, strides and all."""
    return [results.of(exam.binding.outputs, case)] if exam.judge(case) else []


def gradient(exam: Exam) -> float:
    binding = exam.binding
    if binding.function is None:
        raise SkippedError("no floating-point output")
    exam.need_cpu()
    if binding.backward is not None and "cpu" in binding.backward.operator.devices:
        worst = exam.examine(backward_passes(exam, exam.cases()), functools.partial(_run, exam))
        if binding.reference is None and _BY_DIFFERENCES not in exam.remarks:
            raise UnjudgedError("no reference, and no call that finite differences could judge")
        return worst
    if binding.reference is None:
        raise SkippedError("no backward kernel and no reference")
    exam.remark("no backward kernel: this shows only that the reference's gradient runs")
    small = [case for case in exam.cases(Role.USUAL) if case.size < 5000 or case.authored]
    passes = backward_passes(exam, small[:: len(small) // 24 + 1])
    return exam.examine(passes, functools.partial(_by_reference, exam))
