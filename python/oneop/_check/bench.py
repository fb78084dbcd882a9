"""`oneop bench`: each operator's time beside its reference's."""

import torch
from rich.console import Console
from rich.table import Table
from rich.text import Text

from oneop._check import cases
from oneop._errors import OneopError
from oneop._hosts.torch.binding import Binding, as_tuple, binding_of
from oneop._hosts.torch.compare import MismatchError, compare
from oneop._hosts.torch.timing import duration, side_by_side
from oneop._library import Library


def _case(binding: Binding) -> cases.Case:
    reference = binding.reference
    if reference is not None and reference.benchmark is not None:
        return cases.from_keywords(binding.operator, reference.benchmark())
    if reference is None or reference.examples is None:
        for case in cases.generated(binding.operator, cases.BENCHMARK_SHAPES):
            return case
    dense = [case for case in cases.for_operator(binding) if case.inputs[0].is_contiguous()]
    return max(dense, key=lambda case: (case.inputs[0].dtype == torch.float32, case.size))


def _row(binding: Binding, case: cases.Case) -> list[str]:
    contenders = {"kernel": lambda: binding.overload(*case.inputs, *case.attributes)}
    reference = binding.reference
    if reference is not None:
        contenders["reference"] = lambda: reference(case.inputs, case.attributes)
        try:
            results = (as_tuple(call()) for call in contenders.values())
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
        binding = binding_of(library._file.name, name)
        case = _case(binding)
        if "cpu" in binding.operator.devices:
            table.add_row(*map(Text, _row(binding, case)))
        if torch.cuda.is_available() and "cuda" in binding.operator.devices:
            table.add_row(*map(Text, _row(binding, case.map(torch.Tensor.cuda))))
    Console().print(table)
