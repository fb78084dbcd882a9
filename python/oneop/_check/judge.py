"""Decides whether a kernel's results are as near to the exact ones as they can be asked to be.

An error is within its limit if it is a small part of the tensor's largest value. Most are, and that
takes one run of the oracle. For the rest, the limit grows by what the oracle itself loses in the
kernel's dtypes, on these inputs and on ones that differ from them by a rounding. That allows for
cancellation, for steep functions and for steps, with no tolerance for the author to tune.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from oneop._check import probes, values
from oneop._check.cases import Case
from oneop._check.oracles import Oracle
from oneop._check.probes import distance
from oneop._check.results import Results
from oneop._hosts.torch.compare import TOLERANCES, MismatchError, element, one_step

_LOSS_FACTOR = 8  # a kernel may lose this many times what the oracle was seen to
_STEP = 1e-2  # a nudge that changes a result by this part of its scale has crossed a step
_REACH = 16  # how far above its inputs a result's scale may be


def _floating(case: Case) -> list[Tensor]:
    """With float16 in place of 8 bits, which few of PyTorch's functions take."""
    floats = (tensor for tensor in case.tensors if tensor.is_floating_point() and tensor.numel())
    return [tensor.half() if tensor.itemsize == 1 else tensor for tensor in floats]


def _largest(tensor: Tensor) -> float:
    """Of the magnitudes that are finite."""
    largest = tensor.abs().max().item()
    return largest if math.isfinite(largest) else tensor.nan_to_num(0, 0, 0).abs().max().item()


def _has_round_numbers(case: Case) -> bool:
    """Such as an author writes, and puts on a tie on purpose. A half type has few others."""
    return case.values is values.ORDINARY and all(
        x.itemsize > 2 and (x * 64).frac().eq(0).all() and _largest(x) < 4096
        for x in _floating(case)
    )


class Judge:
    """Asks the oracle as it is made, and so raises whatever the oracle refuses the case with."""

    def __init__(self, case: Case, oracle: Oracle, tolerance: float) -> None:
        self.case, self.oracle, self.tolerance = case, oracle, tolerance
        self.expected = oracle.exact(case)
        self.is_gradient = bool(case.wanted)
        # On a tie or a bound a value has one right side, but a gradient has two.
        is_exact = case.values.exact or (not self.is_gradient and _has_round_numbers(case))
        is_either_side = oracle.free_on_ties or self.is_gradient or tolerance > 0
        self.on_steps = is_exact and not is_either_side
        self.on_kinks = is_exact and not self.on_steps
        dtypes = {tensor.dtype for tensor in _floating(case)}
        self.working = torch.float64 if dtypes <= {torch.float64} else torch.float32

    @functools.cached_property
    def _has_nan(self) -> bool:
        return any(tensor.isnan().any() for tensor in _floating(self.case))

    @functools.cached_property
    def _has_infinity(self) -> bool:
        return any(tensor.isinf().any() for tensor in _floating(self.case))

    @functools.cached_property
    def _magnitudes(self) -> list[float]:
        """1, and the largest of each floating input that is not all zero."""
        return [1, *filter(None, map(_largest, _floating(self.case)))]

    def _first_limit(self, dtype: torch.dtype, size: Any, largest: float) -> Any:
        """For values of this size, a number or a tensor, in a result with this largest value."""
        if not dtype.is_floating_point:
            return 1 if self.tolerance else 0
        info, epsilon = torch.finfo(dtype), torch.finfo(self.working).eps
        long_sums = epsilon * self.case.size / 8  # what one plain accumulator may lose
        relative = max(TOLERANCES[dtype], TOLERANCES[self.working], long_sums)
        if self.is_gradient:  # it may be computed from outputs that were rounded to be stored
            stored = [*_floating(self.case), *(x for x in self.case.upstream if x is not None)]
            relative = max(relative, *(TOLERANCES[tensor.dtype] for tensor in stored))
        # Terms leave their rounding behind when they cancel, as in `1 + tanh(x)`. A reference shows
        # by its own loss where they are above 1. Without one they may be as large as the inputs.
        term = (min if self.oracle.is_reference else max)(self._magnitudes)
        is_ordinary = self.case.values is values.ORDINARY
        authors = self.tolerance * (largest if is_ordinary else max(largest, 1))
        return relative * size + authors + 16 * epsilon * term + info.tiny * info.eps

    @functools.cached_property
    def _plain(self) -> Results | None:
        return probes.as_it_is(self.oracle, self.case)

    @functools.cached_property
    def _nearby(self) -> list[Results]:
        at_most = self.working if self.on_steps else None
        return probes.nudged(self.oracle, self.case, at_most, self.on_kinks)

    def _losses(self, name: str, exact: Tensor, scale: float) -> Iterator[Tensor]:
        """How far each element was seen to stray, first on the inputs as they are."""
        if self._plain is not None and self._plain[name].shape == exact.shape:
            loss = distance(self._plain[name], exact)
            is_lost = self.case.values.remote and loss.max() > scale / 10
            yield torch.full_like(loss, math.inf) if is_lost else loss
        for found in self._nearby:
            if found[name].shape == exact.shape:
                loss = distance(found[name], exact)
                yield torch.where(loss < _STEP * max(scale, 1), loss, 0) if self.on_steps else loss

    def _open(self, name: str, got: Tensor, exact: Tensor) -> Tensor:
        """The elements that have no one right value."""
        undefined = ~exact.isfinite()
        if self.is_gradient:
            return undefined
        if self._has_infinity:  # whether inf - inf is met depends on the order of the arithmetic
            spoilt = exact.isinf() & got.isnan()
            if spoilt.any():
                spoilt &= ~probes.wholly_masked(self.oracle, self.case, name, exact)
            return exact.isnan() | spoilt
        if self.on_steps:  # a kernel may guard against 0 / 0
            return exact.isnan()
        if self._has_nan or self.case.values is values.ORDINARY:
            return undefined & ~got.isfinite()
        return undefined  # the reference has overflowed, or left its domain

    def _errors(self, name: str, got: Tensor, exact: Tensor) -> Tensor:
        wide = got.double()
        if not got.is_floating_point():
            if got.dtype != torch.bool and (self._has_nan or self._has_infinity):
                return torch.zeros_like(exact)  # a cast of either to an integer is undefined
            differs = got.long() != self.expected[name].long()  # float64 has too few bits to tell
            return torch.where(differs, distance(wide, exact).clamp(min=1), 0)
        top = torch.finfo(got.dtype).max
        errors = distance(wide, exact)
        near_overflow = distance(wide.clamp(-top, top), exact.clamp(-top, top))
        errors = torch.where(exact.isfinite() & (exact.abs() > top / 2), near_overflow, errors)
        if self._has_nan and (exact.isnan() & ~wide.isnan()).any():
            unaffected = probes.unaffected_by_nan(self.oracle, self.case, name, exact)
            errors = errors.minimum(distance(wide, unaffected))
        # Beside results this large, some step may overflow. A reference shows most that do.
        power = 0.8 if self.oracle.is_reference else 0.5
        if _largest(exact) > torch.finfo(self.working).max ** power:
            errors = torch.where(exact.abs() > 1, errors.where(wide.isfinite(), 0), errors)
        return torch.where(self._open(name, wide, exact), 0, errors)

    def _share(self, name: str, got: Tensor) -> float:
        exact = self.expected[name].detach().double()
        top = torch.finfo(got.dtype).max if got.is_floating_point() else math.inf
        largest = min(_largest(exact), top)
        # One huge value, such as a mask's -1e9, must not hide the errors in the others.
        scale = min(largest, _REACH * max(self._magnitudes))
        scale = max(scale, self.is_gradient)  # upstream gradients are about 1
        first = self._first_limit(got.dtype, exact.abs().nan_to_num(0, 0).clamp(min=scale), largest)
        first = first + one_step(got.dtype, exact)
        if got.is_floating_point():
            if (worst := ((got.double() - exact).abs() / first).max().item()) <= 0.5:
                return worst
        elif torch.equal(got.long(), self.expected[name].long()):
            return 0
        errors, loss = self._errors(name, got, exact), torch.zeros_like(exact)
        unwrapped = (errors > first).any() and probes.without_wrapping(self.oracle, self.case)
        if unwrapped and unwrapped[name].shape == got.shape:
            errors = errors.minimum(distance(got, unwrapped[name]))
        limits, losses = loss + first, self._losses(name, exact, largest)
        while (errors > limits / 2).any() and (seen := next(losses, None)) is not None:
            loss = loss.maximum(seen)
            if got.is_floating_point():  # one element's loss is partly luck, so most others' counts
                usual = loss.nan_to_num(0, 0).flatten().kthvalue(1 + loss.numel() * 9 // 10).values
                limits = first + _LOSS_FACTOR * loss.maximum(usual)
            else:
                limits = torch.where(loss > 0, math.inf, limits)
        shares = torch.where((errors == 0) | limits.isinf(), 0, errors / limits)
        if (worst := shares.max().item()) <= 1:
            return worst
        place = int(shares.argmax())
        error, limit = errors.flatten()[place].item(), limits.flatten()[place].item()
        raise MismatchError(element(name, place, got, self.expected[name], error, limit))

    def _check_total(self, got: Results) -> None:
        """However tied values share a gradient, moving them all together has only one slope."""

        def total(gradients: Results) -> float:
            return sum(gradient.double().sum().item() for gradient in gradients.values())

        exact, found = total(self.expected), total(got)
        magnitude = total({name: gradient.abs() for name, gradient in self.expected.items()})
        magnitude = max(magnitude, 1)
        limit = max(self._first_limit(x.dtype, magnitude, magnitude) for x in got.values())
        if not math.isfinite(found + exact) or self._plain is None:
            return  # each element has been judged
        lost = total({name: distance(x, self.expected[name]) for name, x in self._plain.items()})
        excess = abs(found - exact) - limit - _LOSS_FACTOR * lost
        room = probes.room_at_kinks(self.oracle, self.case, self.expected) if excess > 0 else 0
        if excess > 1.25 * room:
            raise MismatchError(
                f"the gradients add up to {found:.7g}, expected {exact:.7g}: "
                "values that tie must share a gradient, or leave it to one of them"
            )

    def __call__(self, got: Results) -> float:
        """The largest error, as a share of its limit. Raises MismatchError if any is beyond it."""
        worst = 0.0
        for name, tensor in got.items():
            tensor, expected = tensor.detach().cpu(), self.expected[name]
            if tensor.shape != expected.shape and self._plain is not None:
                self.expected[name] = expected = self._plain[name]
            if tensor.shape != expected.shape:
                raise MismatchError(
                    f"{name} has shape {list(tensor.shape)}, expected {list(expected.shape)}"
                )
            if tensor.numel():
                worst = max(worst, self._share(name, tensor))
        if self.is_gradient and self.on_kinks:
            self._check_total(got)
        return worst

    def check_dtypes(self, got: Results) -> None:
        expected = self._plain if self.oracle.is_reference else None
        for name, tensor in got.items():
            if expected and tensor.dtype != expected[name].dtype:
                raise MismatchError(f"{name} is {tensor.dtype}, expected {expected[name].dtype}")
