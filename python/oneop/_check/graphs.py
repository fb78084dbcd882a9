"""The columns of `oneop check` that capture a call in one of PyTorch's graphs."""

import io
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from oneop._check import results
from oneop._check.cases import Case
from oneop._check.exam import Exam
from oneop._core import signatures
from oneop._core.source import execute
from oneop._hosts.common.subject import SkippedError
from oneop._hosts.torch import private
from oneop._hosts.torch.compare import compare
from oneop._hosts.torch.mutation import as_result, as_tuple, outputs_of


class Module(torch.nn.Module):
    """The typed function with a case's attributes, from the inputs that are present to the visible
    outputs."""

    def __init__(self, function: Callable[..., Any], case: Case) -> None:
        super().__init__()
        self.function, self.operator, self.attributes = function, case.operator, case.attributes
        self.present = [tensor is not None for tensor in case.inputs]

    def forward(self, *tensors: Tensor) -> Any:
        given = iter(tensors)
        inputs = [next(given) if tensor else None for tensor in self.present]
        return as_result(outputs_of(self.operator, self.call, inputs))

    def call(self, inputs: Sequence[Any]) -> Any:
        return self.function(*self.operator.arrange(inputs, self.attributes))


def few(exam: Exam, cases: Sequence[Case], count: int) -> list[Case]:
    """For checks that take seconds: some with nothing empty, spread over the sizes."""
    usable = [case for case in cases if all(x.numel() > 1 for x in case.tensors)] or cases
    count = 1 if exam.quick else count
    places = {(2 * k + 1) * len(usable) // (2 * count) for k in range(count if usable else 0)}
    return [usable[place] for place in sorted(places)]


def visible(case: Case, result: Any, kernels: Sequence[Tensor]) -> dict[str, Tensor]:
    """What the typed function gave, by the outputs' names. A counted output gets its count back,
    and the padding that it has among the kernel's own outputs."""
    ports, found = case.operator.outputs, {}
    for i, tensor in zip(signatures.exact_outputs(case.operator), as_tuple(result), strict=True):
        found[ports[i].name] = tensor
        if ports[i].counted_by >= 0:
            found[ports[ports[i].counted_by].name] = torch.tensor(len(tensor))
            found[ports[i].name] = torch.cat([tensor, kernels[i][len(tensor) :]])
    return found


def compare_with_kernel(exam: Exam, result: Any, case: Case) -> float:
    outputs = exam.kernel(case)
    expected = results.named(case, outputs)
    return max(
        compare(name, y, expected[name]) for name, y in visible(case, result, outputs).items()
    )


def compiled(exam: Exam) -> float:
    exam.need_cpu()
    worst, backend = 0.0, "aot_eager" if exam.quick else "inductor"
    if backend == "inductor" and not private.inductor_has_a_compiler():
        exam.remarks.append("without Inductor, which finds no C++ compiler of its own")
        backend = "aot_eager"
    for case in exam.each(few(exam, exam.usual(), 3)):
        torch.compiler.reset()
        module = torch.compile(
            Module(exam.function, case), fullgraph=True, dynamic=True, backend=backend
        )
        worst = max(worst, compare_with_kernel(exam, module(*case.tensors), case))
    return worst


def torchscript(exam: Exam) -> float:
    if not hasattr(torch.jit, "script"):
        raise SkippedError("this PyTorch has no torch.jit.script")
    exam.need_cpu()
    operator, cases = exam.operator, exam.usual()
    names = ", ".join(argument.name for argument in operator.arguments)
    source = f"{signatures.header(operator, signatures.SCRIPT)}\n    return _function({names})\n"
    source = source.replace(f"def {operator.name}(", "def _caller(", 1)
    scope = exam.function.__globals__ | {"_function": exam.function}
    saved = io.BytesIO()
    torch.jit.save(torch.jit.script(execute(source, "oneop_script_check", scope)["_caller"]), saved)
    scripted = torch.jit.load(io.BytesIO(saved.getvalue()))
    worst = 0.0
    for case in exam.each(cases):
        worst = max(worst, compare_with_kernel(exam, Module(scripted, case)(*case.tensors), case))
    for case in exam.each(few(exam, cases, 2)):
        traced = torch.jit.trace(Module(exam.function, case), case.tensors)
        worst = max(worst, compare_with_kernel(exam, traced(*case.tensors), case))
    return worst
