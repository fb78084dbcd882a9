"""`oneop bench`: each operator's time beside its reference's, eager and compiled, and a copy's."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from rich.console import Console
from rich.table import Table
from rich.text import Text
from torch import Tensor

from oneop._build import loops
from oneop._check import cases
from oneop._core import signatures
from oneop._core.project import Project
from oneop._errors import BuildError, OneopError
from oneop._hosts.torch.binding import Binding, binding_of
from oneop._hosts.torch.compare import MismatchError, compare
from oneop._hosts.torch.fake import dtype_name
from oneop._hosts.torch.mutation import as_tuple, with_copies
from oneop._hosts.torch.timing import duration, side_by_side
from oneop._library import Library

_PEERS = ("eager", "compiled")


def _case(binding: Binding) -> cases.Case:
    reference = binding.reference
    if reference is not None and reference.benchmark is not None:
        return cases.from_keywords(binding.operator, reference.benchmark())
    if reference is None or reference.examples is None:
        for case in cases.generated(binding.operator, cases.BENCHMARK_SHAPES):
            return case
    dense = [case for case in cases.for_operator(binding) if case.inputs[0].is_contiguous()]
    return max(dense, key=lambda case: (case.inputs[0].dtype == torch.float32, case.size))


def _in_each_dtype(case: cases.Case) -> Iterator[cases.Case]:
    """The case itself, then with its first input and those like it in each other float type."""
    yield case
    first = case.operator.inputs[0]
    for dtype in (getattr(torch, name) for name in first.dtypes if "float" in name):
        if dtype != case.inputs[0].dtype and case.inputs[0].is_floating_point():
            inputs = tuple(
                tensor.to(dtype)
                if tensor is not None and port.variable == first.variable
                else tensor
                for port, tensor in zip(case.operator.inputs, case.inputs, strict=True)
            )
            yield cases.Case(case.operator, inputs, case.attributes)


def _contenders(binding: Binding, case: cases.Case, quick: bool) -> dict[str, Callable[[], Any]]:
    """Each gives every output. Unless it trains, the kernel updates one copy over and over."""
    operator = binding.operator
    own = with_copies(operator, case.inputs)
    trains = any(tensor is not None and tensor.requires_grad for tensor in case.inputs)

    def kernel() -> tuple[Tensor, ...]:
        if trains:
            return binding.outputs(case.inputs, case.attributes)
        return *as_tuple(binding.call(own, case.attributes)), *[own[i] for i in operator.mutated]

    calls: dict[str, Callable[[], Any]] = {"kernel": kernel}
    if (reference := binding.reference) is not None:
        args, keywords = reference.arguments(with_copies(operator, case.inputs), case.attributes)
        plain = {"eager": reference.function}
        if reference.exportable and not quick:
            torch.compiler.reset()
            plain["compiled"] = torch.compile(reference.function, dynamic=False)
        for name, peer in plain.items():
            calls[name] = lambda peer=peer: as_tuple(peer(*args, **keywords))  # type: ignore[misc]
    return calls


def _check(binding: Binding, case: cases.Case, found: Sequence[Tensor]) -> None:
    if (reference := binding.reference) is None:
        return
    try:
        expected = reference(case.inputs, case.attributes)
        for port, a, b in zip(binding.operator.outputs, found, expected, strict=True):
            compare(port.name, a, b, reference.tolerance, outliers=1e-3)
    except MismatchError as problem:
        raise OneopError(f"{case} is wrong, so it was not timed: {problem}") from None


def _row(binding: Binding, case: cases.Case, backward: bool, quick: bool) -> list[str]:
    case = case.for_training(binding) if backward else case.map(Tensor.detach)
    calls = _contenders(binding, case, quick)
    outputs = calls["kernel"]()
    tensors = [tensor for tensor in case.inputs if tensor is not None]
    traffic = sum(tensor.nbytes for tensor in (*tensors, *outputs))
    if backward:
        leaves = [tensor for tensor in tensors if tensor.requires_grad]
        flowing = [i for i in signatures.visible_outputs(case.operator) if outputs[i].requires_grad]
        upstream = [torch.randn_like(outputs[i]) for i in flowing]
        traffic += sum(tensor.nbytes for tensor in (*tensors, *upstream, *leaves))

        def train(call: Callable[[], Any]) -> Any:
            results = call()
            return torch.autograd.grad(
                [results[i] for i in flowing], leaves, upstream, allow_unused=True
            )

        calls = {name: functools.partial(train, call) for name, call in calls.items()}
    else:
        _check(binding, case, outputs)
    calls["copy"] = tensors[0].new_ones(traffic // 2, dtype=torch.uint8).clone
    times = side_by_side(calls, cuda=tensors[0].is_cuda)
    best = min((times[name] for name in _PEERS if name in times), default=None)
    return [
        tensors[0].device.type,
        dtype_name(tensors[0].dtype),
        "+ backward" if backward else "forward",
        *(duration(times[name]) if name in times else "" for name in ("kernel", *_PEERS, "copy")),
        "" if best is None else f"{best / times['kernel']:.1f}x",
    ]


def _table(binding: Binding, quick: bool) -> Table:
    case = _case(binding)
    columns = ("device", "dtype", "pass", "kernel", *_PEERS, "copy", "speed-up")
    table = Table(*columns, title=Text(str(case)))
    floating = any(x is not None and x.is_floating_point() for x in case.inputs)
    trains = floating and binding.function is not None and binding.backward is not None
    for device in binding.operator.devices:
        if device == "cpu" or torch.cuda.is_available():
            for typed in _in_each_dtype(case.map(functools.partial(Tensor.to, device=device))):
                for backward in (False, True)[: 1 + trains]:
                    table.add_row(*_row(binding, typed, backward, quick))
    return table


def run(library: Library, project: Project | None, quick: bool) -> None:
    """`project` is the library's source, if that is at hand."""
    torch.manual_seed(0)
    console = Console(width=None if Console().is_terminal else 120)
    for name in dir(library):
        getattr(library, name)  # registers it
        console.print(_table(binding_of(library._file.name, name), quick))
    print(f"Medians, on {torch.get_num_threads()} threads. The copy moves the same bytes.")
    if project is None:
        print("Give the source folder, to learn whether its loops vectorised.")
        return
    print("Building again, for the compiler's report on its loops.", flush=True)
    try:
        findings = loops.unvectorised(project)
    except BuildError as problem:
        print(f"Only GCC 9 or later says whether loops vectorised: {str(problem).splitlines()[0]}")
        return
    for finding in findings:
        print(f"Not vectorised: {finding}")
    if not findings:
        print("The toolkit's loops all vectorised, apart from any over float64.")
