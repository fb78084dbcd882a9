"""One operator under test, and the loop that tries its kernels against an oracle."""

import collections
import contextlib
import functools
import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from torch import Tensor

from oneop._check import guarded, hints, pace, results, values
from oneop._check.cases import Case
from oneop._check.judge import Judge
from oneop._check.oracles import ByKernel, ByReference
from oneop._check.plan import Plan, Role
from oneop._check.results import Results
from oneop._check.witness import Witness
from oneop._hosts.common.subject import SkippedError
from oneop._hosts.torch.binding import Binding
from oneop._hosts.torch.compare import MismatchError

_REFERENCE_SECONDS = 0.2  # a reference that is this slow gets no larger call


class ReferenceFailedError(MismatchError):
    """The fault is the reference's, so the kernel may still be tried in other ways."""


class UnjudgedError(SkippedError):
    """The kernel ran and was watched, but nothing could tell whether its values are right."""


def describe(problem: BaseException) -> str:
    """One line, with its place in the reference if it has one."""
    text = re.sub(r"\x1b\[\d+m", "", str(problem))
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    frames = reversed(traceback.extract_tb(problem.__traceback__))
    line = next((at.lineno for at in frames if at.filename.startswith("<oneop_reference_")), None)
    place = "" if line is None else f"reference.py:{line}: "
    return f"{place}{type(problem).__name__}: {' '.join(lines[:3])[:300]}"


def _is_substantial(case: Case) -> bool:
    return case.authored or (
        case.values is values.ORDINARY and all(map(Tensor.numel, case.tensors))
    )


class Exam:
    """With `only`, that is the one call that any column tries. `sanitized` says that
    AddressSanitizer is watching."""

    def __init__(
        self,
        binding: Binding,
        function: Callable[..., Any],
        quick: bool = False,
        witness: Witness | None = None,
        only: Case | None = None,
        sanitized: bool = False,
    ) -> None:
        self.binding, self.function, self.quick, self.only = binding, function, quick, only
        self.operator, self.witness = binding.operator, witness or Witness()
        self.hints, reference = hints.read(binding), binding.reference
        self.sanitized = sanitized
        self.by_kernel = ByKernel(binding)
        self.by_reference = ByReference(reference, self.witness, not only) if reference else None
        self.plan = Plan(self.operator, self.hints, self.accepts, bool(reference), self.witness)
        self._paces: dict[bool, pace.Pace] = collections.defaultdict(
            lambda: pace.Pace(_REFERENCE_SECONDS)
        )
        self._last: tuple[Case, Judge | BaseException] | None = None
        self._safe: dict[Case, bool] = {}
        self._set_aside: dict[str, list[str]] = {}
        self.remarks: list[str] = []

    # What the table will say beside the verdict.

    def remark(self, words: str) -> None:
        if words not in self.remarks:
            self.remarks.append(words)

    def _note(self, words: str, case: Case, reason: str = "") -> None:
        self._set_aside.setdefault(words, []).append(f"{case}: {reason}" if reason else str(case))

    def take_notes(self) -> list[str]:
        notes = self.remarks + [
            f"{words.format(calls=f'{len(cases)} call' + 's' * (len(cases) > 1))}, as in {cases[0]}"
            for words, cases in self._set_aside.items()
        ]
        self.remarks, self._set_aside = [], {}
        return notes

    # Cases.

    def cases(self, roles: Role = Role.ALL) -> Iterator[Case]:
        yield from [self.only] if self.only else self.plan.cases(roles)
        if roles is Role.ALL:
            for case in self.plan.left_out:
                self._note("the kernel is slow, so {calls} of larger sizes went untried", case)

    def usual(self) -> list[Case]:
        """Ordinary calls that the kernel takes, for comparing a runtime with PyTorch."""
        return [case for case in self.cases(Role.USUAL) if self.outputs(case) is not None]

    def each(self, cases: Iterable[Case]) -> Iterator[Case]:
        for case in cases:
            self.witness.call(case)
            yield case

    def kernel(self, case: Case) -> tuple[Tensor, ...]:
        return self.binding.outputs(case.inputs, case.attributes)

    def outputs(self, case: Case) -> tuple[Tensor, ...] | None:
        """None if the call is refused, which the eager column judges."""
        self.witness.call(case)
        with contextlib.suppress(Exception):
            return self.kernel(case)
        return None

    def need_cpu(self) -> None:
        """An operator with only a CUDA kernel runs its reference on the CPU."""
        if "cpu" not in self.operator.devices and self.binding.reference is None:
            raise SkippedError("no CPU kernel and no reference")

    # Judging.

    def _ask_reference(self, case: Case) -> Judge | BaseException:
        assert self.by_reference is not None
        if self._last is not None and self._last[0] is case:
            return self._last[1]
        own_pace = self._paces[bool(case.wanted)]
        answer: Judge | BaseException = pace.TooSlowError()
        if case.authored or not own_pace.rules_out(case.inputs):
            ask = functools.partial(Judge, case, self.by_reference, self.hints.tolerance)
            try:
                is_by_size = not case.values.grows and not case.authored
                answer = own_pace.run(case.inputs, ask) if is_by_size else ask()
            except (Exception, pace.TooSlowError) as problem:
                answer = problem
        self._last = case, answer
        return answer

    def accepts(self, case: Case) -> bool:
        return self.by_reference is None or not isinstance(self._ask_reference(case), Exception)

    def is_safe(self, case: Case) -> bool:
        """False if a count that is taken from the data may keep the kernel busy for ever."""
        if case.wanted or not (case.values.grows and self.by_reference):
            return True  # a backward pass is made only of a safe forward one
        if case not in self._safe:
            self._safe[case] = isinstance(self._ask_reference(case), Judge)
        return self._safe[case]

    def judge(self, case: Case) -> Judge | None:
        """None if there is no telling the right answer."""
        if self.by_reference is not None:
            answer = self._ask_reference(case)
            if isinstance(answer, Judge):
                return answer
            if case.authored:
                raise ReferenceFailedError(describe(answer))
            if isinstance(answer, Exception):
                words = "the reference refused {calls}, whose values went unchecked"
                self._note(words, case, describe(answer))
                return None
            self._note(
                "the reference is too slow for {calls}, where a wrong formula would pass", case
            )
        return Judge(case, self.by_kernel, self.hints.tolerance)

    def _refused(self, case: Case, refusal: Exception) -> None:
        """With no reference, nothing says that the kernel should have taken generated values."""
        is_vouched_for = self.by_reference and isinstance(self._ask_reference(case), Judge)
        if case.authored or case.wanted or (case.promised and is_vouched_for):
            raise MismatchError(
                f"the kernel refuses a call that it should take: {refusal}"
                + ". If it is right to, declare its inputs' DOMAINS" * (not case.authored)
            )
        if is_vouched_for or not self.by_reference:
            words = "the kernel refused {calls}" + " that the reference takes" * bool(
                is_vouched_for
            )
            self._note(words, case, str(refusal))

    def _differs_only_in_being_empty(self, case: Case, judge: Judge, got: Results) -> bool:
        """Some of PyTorch's functions lose their output's extents, if an input is empty."""
        if case.authored or all(map(Tensor.numel, case.tensors)):
            return False
        differs = any(y.numel() and not judge.expected[name].numel() for name, y in got.items())
        if differs:
            self._note("the reference gave nothing for {calls} with an empty input", case)
        return differs

    def examine(self, cases: Iterable[Case], run: Callable[[Case], Sequence[Results]]) -> float:
        """Judges each of the results that `run` gives for each case. Returns the worst share."""
        worst, is_judged = 0.0, self.only is not None
        for case in self.each(cases):
            if not self.is_safe(case):
                self._note(
                    "the reference refused {calls} with large values, which went untried", case
                )
                continue
            if self.sanitized:  # between fences, it would see no stray access, and name no line
                with contextlib.suppress(Exception):
                    results.of(self.binding.outputs, case)
            try:
                found = run(case)
            except guarded.KernelRefusedError as refusal:
                self._refused(case, refusal)
                continue
            judge = self.judge(case) if found else None
            if judge and not self._differs_only_in_being_empty(case, judge, found[0]):
                worst = max(worst, *map(judge, found))
                if case.authored or case.thorough:
                    judge.check_dtypes(found[0])
                is_judged |= _is_substantial(case)
        if is_judged:
            return worst
        if not self._set_aside and any(map(_is_substantial, self.usual())):
            raise UnjudgedError("no call has anything for this column to judge")
        reasons = "; ".join(self.take_notes()) or "no call fits"
        raise ReferenceFailedError(
            f"nothing of any size could be checked: {reasons}. "
            "Check the inputs' DOMAINS, or give examples"
        )
