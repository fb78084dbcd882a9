"""What other hosts' columns borrow from PyTorch's: the Subject of their checks."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from oneop._check import arrays, graphs
from oneop._check.cases import Case
from oneop._check.exam import Exam
from oneop._hosts.common.subject import SkippedError
from oneop._hosts.torch.compare import compare
from oneop._hosts.torch.fake import dtype_name

_MOST_CASES = 100  # each takes a session or a conversion


class Lender:
    def __init__(self, exam: Exam) -> None:
        self.exam, self.operator, self.version = exam, exam.operator, exam.binding.version

    def _dense(self, count: int, without: Sequence[str] = ()) -> list[Case]:
        """The largest, and others evenly down from it."""
        usable = [
            case
            for case in self.exam.usual()
            if case.is_dense and not any(dtype_name(x.dtype) in without for x in case.tensors)
        ]
        return usable[:: -(len(usable) // count + 1)][::-1]

    def dense_cases(self) -> Iterator[Case]:
        return self.exam.each(self._dense(_MOST_CASES))

    def few_cases(self, count: int, without: Sequence[str] = ()) -> Iterator[Case]:
        return self.exam.each(self._dense(3 if self.exam.quick else count, without))

    def arrays(self, case: Case) -> list[Any]:
        return [None if tensor is None else arrays.to_array(tensor) for tensor in case.inputs]

    def compare_with_kernel(self, outputs: Sequence[Any], case: Case) -> float:
        tensors = [y if isinstance(y, Tensor) else arrays.from_array(y) for y in outputs]
        rows = zip(self.operator.outputs, tensors, self.exam.kernel(case), strict=True)
        return max(compare(port.name, a, b) for port, a, b in rows)

    def _exported(self, run: Callable[..., Any], case: Case, portable: bool) -> Any:
        from oneop.onnx import export

        module = graphs.Module(self.exam.function, case)
        with tempfile.TemporaryDirectory() as folder:
            path, tensors = Path(folder, "model.onnx"), case.map(Tensor.contiguous).tensors
            export(module, tensors, path, portable=portable, check=False)
            return run(path, tensors)

    def through_onnx(self, run: Callable[[Path, Sequence[Any]], Any], portable: bool) -> float:
        exam, cases = self.exam, self.exam.usual()
        if not portable:
            return max(
                graphs.compare_with_kernel(exam, self._exported(run, case, portable), case)
                for case in exam.each(graphs.few(exam, cases, 1))
            )
        if not (exam.binding.reference and exam.binding.reference.exportable):
            raise SkippedError("no exportable reference")
        # Standard nodes have few dtypes beside float32, and a loop in a reference is unrolled.
        cases = [case for case in cases if case.authored] or [
            case for case in cases if case.size < 5000 and exam.accepts(case)
        ]
        cases = [case for case in cases if case.inputs[0].dtype == torch.float32] or cases
        return exam.examine(
            graphs.few(exam, cases, 2),
            lambda case: [
                graphs.visible(case, self._exported(run, case, portable), exam.kernel(case))
            ],
        )
