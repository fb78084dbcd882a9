"""`oneop bench`: each operator's time beside its reference's, eager and compiled, and a copy's."""

import functools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from rich.console import Console
from rich.table import Table
from torch import Tensor

from oneop._build import loops
from oneop._check import bench_case, gradients, hints, results
from oneop._check.cases import Case
from oneop._check.judge import Judge
from oneop._check.oracles import ByReference
from oneop._check.witness import Witness
from oneop._core import signatures
from oneop._core.project import Project
from oneop._core.table import Port
from oneop._errors import BuildError, OneopError
from oneop._hosts.torch import fake, private
from oneop._hosts.torch.binding import Binding, binding_of
from oneop._hosts.torch.compare import MismatchError
from oneop._hosts.torch.fake import dtype_name
from oneop._hosts.torch.mutation import as_tuple, with_copies
from oneop._hosts.torch.timing import duration, side_by_side
from oneop._library import Library

_PEERS = ("eager", "compiled")
_FEW_ELEMENTS = 10_000


def _first_float(case: Case) -> tuple[Port, Tensor] | None:
    for port, tensor in zip(case.operator.inputs, case.inputs, strict=True):
        if tensor is not None and tensor.is_floating_point():
            return port, tensor
    return None


def _in_each_dtype(case: Case) -> Iterator[Case]:
    """The case itself, then with its first float input and those like it in each other type."""
    yield case
    if (found := _first_float(case)) is None:
        return
    first, own = found
    for dtype in (getattr(torch, name) for name in first.dtypes if "float" in name):
        if dtype != own.dtype:
            inputs = tuple(
                tensor.to(dtype)
                if tensor is not None and port.variable == first.variable
                else tensor
                for port, tensor in zip(case.operator.inputs, case.inputs, strict=True)
            )
            yield case.but(inputs=inputs)


def _contenders(binding: Binding, case: Case, quick: bool) -> dict[str, Callable[[], Any]]:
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
        if reference.exportable and not quick and private.inductor_has_a_compiler():
            torch.compiler.reset()
            plain["compiled"] = torch.compile(reference.function, dynamic=False)
        for name, peer in plain.items():
            calls[name] = lambda peer=peer: as_tuple(peer(*args, **keywords))  # type: ignore[misc]
    return calls


def _check(binding: Binding, case: Case, found: Sequence[Tensor], tolerance: float) -> None:
    if binding.reference is None:
        return
    oracle = ByReference(binding.reference, Witness(), bounded=False)
    try:
        Judge(case.map(Tensor.cpu), oracle, tolerance)(results.named(case, found))
    except MismatchError as problem:
        raise OneopError(f"{case} is wrong, so it was not timed: {problem}") from None


def _is_too_small(binding: Binding, case: Case) -> bool:
    """Such a call times the way to the kernel, and not the kernel. An author may ask for one."""
    outputs = fake.infer(binding.operator, case.inputs, case.attributes)
    size = case.size + sum(math.prod(output.shape) for output in outputs)
    return size < _FEW_ELEMENTS and not case.authored


def _row(binding: Binding, case: Case, backward: bool, quick: bool, tolerance: float) -> list[str]:
    wanted = gradients.differentiable(binding, case) if backward else ()
    leaves = {i: case.inputs[i].detach().requires_grad_() for i in wanted}
    case = case.variant(leaves, authored=case.authored)
    calls = _contenders(binding, case, quick)
    outputs = calls["kernel"]()
    tensors = case.tensors
    traffic = sum(tensor.nbytes for tensor in (*tensors, *outputs))
    if backward:
        flowing = [i for i in signatures.visible_outputs(case.operator) if outputs[i].requires_grad]
        upstream = [torch.randn_like(outputs[i]) for i in flowing]
        traffic += sum(tensor.nbytes for tensor in (*tensors, *upstream, *leaves.values()))

        def train(call: Callable[[], Any]) -> Any:
            results = call()
            return torch.autograd.grad(
                [results[i] for i in flowing], [*leaves.values()], upstream, allow_unused=True
            )

        calls = {name: functools.partial(train, call) for name, call in calls.items()}
    else:
        _check(binding, case, outputs, tolerance)
    calls["copy"] = tensors[0].new_ones(traffic // 2, dtype=torch.uint8).clone
    times = side_by_side(calls, cuda=tensors[0].is_cuda)
    best = min((times[name] for name in _PEERS if name in times), default=None)
    _, typical = _first_float(case) or (None, tensors[0])
    return [
        tensors[0].device.type,
        dtype_name(typical.dtype),
        "+ backward" if backward else "forward",
        *(duration(times[name]) if name in times else "" for name in ("kernel", *_PEERS, "copy")),
        "" if best is None or _is_too_small(binding, case) else f"{best / times['kernel']:.1f}x",
    ]


def _heading(binding: Binding, case: Case) -> str:
    """Every argument by name, and the outputs."""
    outputs = results.named(case, binding.outputs(case.inputs, case.attributes))

    def spell(items: dict[str, Any]) -> str:
        return ", ".join(
            f"{name}{list(value.shape)}" if isinstance(value, Tensor) else f"{name}={value!r}"
            for name, value in items.items()
        )

    return f"{binding.operator.name}({spell(case.arguments)}) -> {spell(outputs)}"


def _table(binding: Binding, case: Case, quick: bool, tolerance: float) -> Table:
    columns = ("device", "dtype", "pass", "kernel", *_PEERS, "copy", "speed-up")
    table = Table(*columns)
    floating = _first_float(case) is not None
    trains = floating and binding.function is not None and binding.backward is not None
    for device in binding.operator.devices:
        if device == "cpu" or torch.cuda.is_available():
            for typed in _in_each_dtype(case.map(functools.partial(Tensor.to, device=device))):
                for backward in (False, True)[: 1 + trains]:
                    table.add_row(*_row(binding, typed, backward, quick, tolerance))
    return table


def run(
    library: Library, project: Project | None, quick: bool, only: Sequence[re.Pattern[str]] = ()
) -> None:
    """`project` is the library's source, if that is at hand."""
    torch.manual_seed(0)
    console = Console(width=None if Console().is_terminal else 120)
    names = [name for name in dir(library) if all(pattern.search(name) for pattern in only)]
    if not names:
        raise OneopError(f"--only matches nothing. The operators are {', '.join(dir(library))}")
    for name in names:
        getattr(library, name)  # registers it
        binding = binding_of(library._file.name, name)
        given = hints.read(binding)
        case = bench_case.choose(binding, given)
        print(_heading(binding, case), flush=True)
        console.print(_table(binding, case, quick, given.tolerance))
        if _is_too_small(binding, case):
            print(f"This call is too small for a speed-up to mean much: write {name}_benchmark().")
    print(f"Medians, on {torch.get_num_threads()} threads. The copy moves every tensor once.")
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
