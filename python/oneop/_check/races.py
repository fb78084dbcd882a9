"""The two columns of `oneop check` that run under ThreadSanitizer: the CPU's kernels on several
threads, and the CUDA kernels simulated."""

import functools
import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from oneop._check import cuda, gradients, results, values
from oneop._check.cases import Case
from oneop._check.exam import Exam
from oneop._check.plan import Role
from oneop._check.results import Results
from oneop._check.simulator_client import Simulator
from oneop._check.simulator_server import Way
from oneop._hosts.common.subject import SkippedError

_SMALL = 1000  # elements. The simulator has a real thread for each of a GPU's, and is slow


def _slow_seconds(exam: Exam) -> float:
    """A large call that takes this long is followed by no larger one."""
    return 2 if exam.quick else 5


def _some(cases: list[Case], count: int) -> list[Case]:
    return cases[:: len(cases) // count + 1]


def _affordable(exam: Exam, small: int) -> list[Case]:
    """About so many small calls, as many with hard values, and one of each large shape, where
    tasks, blocks and warps must cooperate."""
    if exam.only:
        return [exam.only]
    usual, deep = exam.usual(), list(exam.cases(Role.VALUES))
    large = {case.inputs[0].shape: case for case in reversed(usual) if case.size > _SMALL}
    hard = [case for case in deep if case.values is not values.ORDINARY and exam.is_safe(case)]
    return [
        *_some([case for case in usual if case.size <= _SMALL], small),
        *[case for case in deep if case.thorough][:1],
        *_some(hard, small),
        *sorted(large.values(), key=lambda case: case.size),
    ]


def _until_slow(exam: Exam, cases: Iterable[Case]) -> Iterator[Case]:
    """A kernel with a barrier in a long loop would take minutes for one call."""
    slow_size = math.inf
    for case in cases:
        if case.size >= slow_size and not case.authored:
            exam.remark(f"it is slow here, so generated calls stopped at {slow_size} elements")
            continue
        start = time.monotonic()
        yield case
        if case.size > _SMALL and time.monotonic() - start > _slow_seconds(exam):
            slow_size = min(slow_size, case.size)


def _run(exam: Exam, simulator: Simulator, way: Callable[[], Way], case: Case) -> list[Results]:
    if (outputs := exam.outputs(case)) is None:  # the eager column judges refusals
        return []
    call = results.backward_call(exam.binding, case, outputs) if case.wanted else case
    is_optional = case.size > _SMALL and not case.authored and not exam.only
    try:
        found = simulator.run(call, way(), 4 * _slow_seconds(exam) if is_optional else None)
    except TimeoutError:
        exam.remark(f"it is slow here, so a generated call of {case.size} elements was given up")
        return []
    if not case.wanted:
        if found is None:
            raise SkippedError("no CUDA kernel")
        return [results.named(case, found)]
    if found is None or not gradients.can_be_judged(case, outputs):
        return []
    return [results.gradients_among(case, call, found)]


def _examine(exam: Exam, library: Path, cases: list[Case], device: str, *ways: Way) -> float:
    has_backward = cuda.has_backward(exam, device) and not exam.only
    backward = gradients.backward_passes(exam, cases) if has_backward else ()
    paced = itertools.chain(_until_slow(exam, cases), _until_slow(exam, backward))
    with Simulator(library) as simulator:
        way = itertools.cycle(ways).__next__
        return exam.examine(paced, functools.partial(_run, exam, simulator, way))


def threads(exam: Exam, library: Path) -> float:
    if "cpu" not in exam.operator.devices:
        raise SkippedError("no CPU kernel, which this column runs")
    cases = _affordable(exam, 4)
    if not exam.only:  # a kernel may divide its work along any axis
        long = (case for case in exam.cases(Role.LENGTHS) if case.size > 20_000)
        cases += {tuple(x.shape for x in case.tensors): case for case in long}.values()
    return _examine(exam, library, cases, "cpu", Way.CPU)


def simulated(exam: Exam, library: Path) -> float:
    exam.need_cpu()
    cases = _affordable(exam, 16 if exam.quick else 100)
    return _examine(exam, library, cases, "cuda", Way.CUDA, Way.DETERMINISTIC_CUDA)
