"""`oneop bench`: each operator's time beside its reference's."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

import torch
from rich.console import Console
from rich.table import Table
from rich.text import Text

from oneop._author import cases
from oneop._errors import OneopError
from oneop._library import Library
from oneop._torch.binding import BINDINGS, Binding, as_tuple
from oneop._torch.compare import MismatchError, compare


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
        name: max(1, int(2e-3 / min(measure(it, 1) for _ in range(2))))
        for name, it in contenders.items()
    }
    times: dict[str, list[float]] = {name: [] for name in contenders}
    end = time.perf_counter() + seconds
    rounds = 0
    while rounds < 5 or time.perf_counter() < end:
        for name, function in contenders.items():
            times[name].append(measure(function, repeats[name]))
        rounds += 1
    return {name: statistics.median(it) for name, it in times.items()}


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} µs"


def _case(binding: Binding) -> cases.Case:
    reference = binding.reference
    if reference is not None and reference.benchmark is not None:
        return cases.from_keywords(binding.operator, reference.benchmark())
    if reference is None or reference.examples is None:
        for case in cases.generated(binding.operator, cases.BENCHMARK_SHAPES):
            return case
    dense = [it for it in cases.for_operator(binding) if it.inputs[0].is_contiguous()]
    return max(dense, key=lambda it: (it.inputs[0].dtype == torch.float32, it.size))


def _row(binding: Binding, case: cases.Case) -> list[str]:
    contenders = {"kernel": lambda: binding.overload(*case.inputs, *case.attributes)}
    reference = binding.reference
    if reference is not None:
        contenders["reference"] = lambda: reference(case.inputs, case.attributes)
        try:
            results = (as_tuple(it()) for it in contenders.values())
            for port, got, expected in zip(binding.operator.outputs, *results, strict=True):
                compare(port.name, got, expected, reference.tolerance, outliers=1e-3)
        except MismatchError as problem:
            raise OneopError(f"{case} is wrong, so it was not timed: {problem}") from None
    times = side_by_side(contenders, cuda=case.inputs[0].is_cuda)
    beside = (
        ["none", ""]
        if reference is None
        else [duration(times["reference"]), f"{times['reference'] / times['kernel']:.1f}x"]
    )
    return [str(case), case.inputs[0].device.type, duration(times["kernel"]), *beside]


@torch.inference_mode()
def run(library: Library) -> None:
    torch.manual_seed(0)
    table = Table(
        "call",
        "device",
        "kernel",
        "reference",
        "speed-up",
        caption=f"medians, {torch.get_num_threads()} threads",
    )
    for name in dir(library):
        getattr(library, name)  # registers it
        binding = BINDINGS[getattr(getattr(torch.ops, library._file.name), name).default]
        case = _case(binding)
        table.add_row(*map(Text, _row(binding, case)))
        if torch.cuda.is_available() and "cuda" in binding.operator.devices:
            table.add_row(*map(Text, _row(binding, case.map(torch.Tensor.cuda))))
    Console().print(table)
