"""Keeps a slow reference or kernel from holding up a check."""

import signal
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from oneop._core import system

_LONG = 32  # a call whose axes are all shorter is slow for some other reason than its size
_VERY_LONG = 2000
_MOST_SECONDS = 2
_MOST_BYTES = 2 << 30

Result = TypeVar("Result")


class TooSlowError(BaseException):
    """Not an Exception, so that a reference's own `except` lets it through."""


class _Slow(NamedTuple):
    input: int
    axis: int  # from the end
    extent: int
    size: int


def _longest(tensors: Sequence[Any]) -> _Slow:
    axes = [
        (extent, i, axis - tensor.dim())
        for i, tensor in enumerate(tensors)
        if tensor is not None
        for axis, extent in enumerate(tensor.shape)
    ]
    extent, i, axis = max(axes, default=(0, 0, 0))
    return _Slow(i, axis, extent, sum(tensor.numel() for tensor in tensors if tensor is not None))


class Pace:
    """Remembers the calls that took more than `seconds`, to avoid any that are larger."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._slow: list[_Slow] = []

    def rules_out(self, tensors: Sequence[Any]) -> bool:
        size = _longest(tensors).size if self._slow else 0
        return any(
            size >= slow.size
            and (tensor := tensors[slow.input]) is not None
            and tensor.dim() >= -slow.axis
            and tensor.shape[slow.axis] >= slow.extent
            for slow in self._slow
        )

    def run(self, tensors: Sequence[Any], work: Callable[[], Result]) -> Result:
        """Goes by the processor's time, which a busy machine hardly stretches. What seems slow is
        timed again, since a first call may import or set up something."""
        longest = _longest(tensors)
        # After a very long axis comes one of four times the length, and maybe 16 times the work.
        brisk = self.seconds / 4 if longest.extent >= _VERY_LONG else self.seconds
        for _ in range(2):
            start = time.process_time()
            try:
                result = work()
            except TooSlowError:
                self._slow += [longest] * (longest.extent >= _LONG)
                raise
            seconds = time.process_time() - start
            if seconds < brisk or longest.extent < _LONG:
                return result
        is_bearable = seconds < self.seconds  # so that others of its own size are still tried
        self._slow.append(longest._replace(size=longest.size * 2) if is_bearable else longest)
        return result


def _interrupt(*_: object) -> None:
    raise TooSlowError


def bounded(work: Callable[[], Result]) -> Result:
    """For a reference that takes a count from its data, and so may loop or allocate without end.

    The timer may fire just as the work ends. That would skip a context manager's clean-up, and
    would skip this one's if it shared a `finally` with the timer's.
    """
    lift_limit = system.limit_memory(_MOST_BYTES)
    handler = signal.signal(system.ALARM, _interrupt)
    try:
        cancel_alarm = system.set_alarm(_MOST_SECONDS)
        try:
            return work()
        finally:
            cancel_alarm()
    finally:
        lift_limit()
        signal.signal(system.ALARM, handler)
