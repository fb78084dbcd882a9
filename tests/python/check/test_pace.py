"""The bounds on a reference's time and memory end with its call."""

import resource
import signal

import pytest

from oneop._check import pace


def test_a_timer_that_fires_as_the_work_ends_leaves_no_limit():
    """ThreadSanitizer's process would inherit the limit, and could not start."""

    def work():
        _graph = [[] for _ in range(2_000_000)]  # freed on return, when no signal is handled
        signal.setitimer(signal.ITIMER_PROF, 1e-3)

    before = resource.getrlimit(resource.RLIMIT_DATA), signal.getsignal(signal.SIGPROF)
    with pytest.raises(pace.TooSlowError) as _kept:  # as an exam keeps it, frames and all
        pace.bounded(work)
    assert (resource.getrlimit(resource.RLIMIT_DATA), signal.getsignal(signal.SIGPROF)) == before
