"""Timing functions side by side."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

import torch


def side_by_side(
    contenders: Mapping[str, Callable[[], Any]], seconds: float = 0.5, cuda: bool = False
) -> dict[str, float]:
    """Median seconds for a call of each. They take turns, so that drift affects all alike."""

    def measure(function: Callable[[], Any], repeats: int) -> float:
        if cuda:
            torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(repeats):
            function()
        if cuda:
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / repeats

    # Warm up, then make each turn about 2 ms, so that the clock's cost is lost in it.
    repeats = {
        name: max(1, int(2e-3 / min(measure(call, 1) for _ in range(2))))
        for name, call in contenders.items()
    }
    times: dict[str, list[float]] = {name: [] for name in contenders}
    end = time.perf_counter() + seconds
    rounds = 0
    while rounds < 5 or time.perf_counter() < end:
        for name, function in contenders.items():
            times[name].append(measure(function, repeats[name]))
        rounds += 1
    return {name: statistics.median(turns) for name, turns in times.items()}


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} µs"
