"""PyTorch's columns in `oneop check`, and what other hosts' columns borrow from them.

Each check returns its largest error, or raises.
"""

import io
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from oneop._check import arrays, batches, guarded
from oneop._check.cases import Case
from oneop._core import signatures
from oneop._core.abi import Flag, Wiring
from oneop._core.source import execute
from oneop._hosts.common.subject import SkippedError
from oneop._hosts.torch.binding import Binding
from oneop._hosts.torch.compare import compare
from oneop._hosts.torch.fake import dtype_name
from oneop._hosts.torch.mutation import as_result, as_tuple, outputs_of


class _Module(torch.nn.Module):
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


def _tensors(case: Case) -> tuple[Tensor, ...]:
    return tuple(tensor for tensor in case.inputs if tensor is not None)


def _upstream(outputs: Sequence[Tensor], position: int) -> Tensor:
    """A random gradient for one output, the same each time."""
    generator = torch.Generator().manual_seed(position)
    return torch.randn(outputs[position].shape, generator=generator).to(outputs[position])


class Checks:
    def __init__(
        self,
        binding: Binding,
        function: Callable[..., Any],
        cases: list[Case],
        quick: bool,
        announce: Callable[[Case], None],
    ) -> None:
        self.binding, self.function, self.quick, self.announce = binding, function, quick, announce
        self.operator, self.version = binding.operator, binding.version
        self.cases = cases
        self.tolerance = binding.reference.tolerance if binding.reference else 0

    def _each(self, cases: Sequence[Case] | None = None) -> Iterator[Case]:
        for case in self.cases if cases is None else cases:
            self.announce(case)
            yield case

    def _few(self, count: int, dtypes: Sequence[torch.dtype] = ()) -> Iterator[Case]:
        """For checks that take seconds: some ordinary cases, spread over the sizes."""
        usable = [
            case for case in self.cases if not dtypes or case.inputs[0].dtype in dtypes
        ] or self.cases
        usable = [case for case in usable if all(t.numel() > 1 for t in _tensors(case))] or usable
        count = 1 if self.quick else count
        return self._each(
            [
                usable[i]
                for i in sorted({(2 * k + 1) * len(usable) // (2 * count) for k in range(count)})
            ]
        )

    def _kernel(self, case: Case) -> tuple[Tensor, ...]:
        return self.binding.outputs(case.inputs, case.attributes)

    def _in_place(self, case: Case) -> tuple[Tensor, ...]:
        """The kernel's outputs, where it writes through the strides of the case's own tensors."""
        inputs = list(case.inputs)
        for i in self.operator.mutated:
            tensor, strides = inputs[i], inputs[i].stride()
            if 0 in strides or Flag.CONTIGUOUS in self.operator.inputs[i].flags:
                inputs[i] = tensor.new_empty(tensor.shape).copy_(tensor)
            else:
                inputs[i] = tensor.new_empty_strided(tensor.shape, strides).copy_(tensor)
        result = self.binding.call(inputs, case.attributes)
        return *as_tuple(result), *[inputs[i] for i in self.operator.mutated]

    def _reference(self, case: Case) -> tuple[Tensor, ...]:
        assert self.binding.reference is not None
        return self.binding.reference(case.inputs, case.attributes)

    def _compare(
        self, got: Sequence[Tensor], expected: Sequence[Tensor], tolerance: float = 0
    ) -> float:
        rows = zip(self.operator.outputs, got, expected, strict=True)
        return max(compare(port.name, a, b, tolerance) for port, a, b in rows)

    def _compare_visible(self, got: Any, case: Case, tolerance: float = 0) -> float:
        """Compares what the typed function gave with the kernel's own outputs."""
        expected = self._kernel(case)
        pairs = zip(signatures.visible_outputs(self.operator), as_tuple(got), strict=True)
        return max(
            compare(self.operator.outputs[i].name, tensor, expected[i], tolerance)
            for i, tensor in pairs
        )

    def _need_cpu(self) -> None:
        """An operator with only a CUDA kernel runs its reference on the CPU."""
        if "cpu" not in self.operator.devices and self.binding.reference is None:
            raise SkippedError("no CPU kernel and no reference")

    def eager(self) -> float:
        self._need_cpu()
        worst = 0.0
        for case in self._each():
            if "cpu" in self.operator.devices:
                guarded.check_writes(case)
            if self.binding.reference is None:
                expected = self._kernel(case.map(Tensor.contiguous))
            else:
                expected = self._reference(case)
            worst = max(worst, self._compare(self._kernel(case), expected, self.tolerance))
            if self.operator.mutated:
                self._compare(self._in_place(case), expected, self.tolerance)
            batches.check_independence(case, self._kernel)
        if self.binding.reference is None:
            raise SkippedError("no reference: writes and strides were checked, but not values")
        return worst

    def _gradients(self, run: Callable[[Case], Sequence[Tensor]], case: Case) -> dict[str, Tensor]:
        case = case.for_training(self.binding)
        results = run(case)
        visible = signatures.visible_outputs(self.operator)
        flowing = [i for i in visible if results[i].requires_grad]
        if not flowing:
            return {}
        outputs, upstream = [results[i] for i in flowing], [_upstream(results, i) for i in flowing]
        pairs = zip(self.operator.inputs, case.inputs, strict=True)
        leaves = {
            f"grad_{port.name}": tensor
            for port, tensor in pairs
            if tensor is not None and tensor.requires_grad
        }
        found = torch.autograd.grad(
            outputs, list(leaves.values()), upstream, materialize_grads=True
        )
        return dict(zip(leaves, found, strict=True))

    def _has_gradient(self, case: Case) -> bool:
        """A backward operator need not take the dtypes for which every output is an integer."""
        return any(output.is_floating_point() for output in self._kernel(case))

    def _backward_case(self, case: Case) -> Case:
        """The call of the backward operator that _gradients() causes."""
        assert self.binding.backward is not None
        operator, results = self.binding.backward.operator, self._kernel(case)
        sources = {Wiring.FORWARD_INPUT: case.inputs, Wiring.FORWARD_OUTPUT: results}
        inputs = tuple(
            sources[port.wiring][port.wired_to]
            if port.wiring in sources
            else _upstream(results, port.wired_to)
            for port in operator.inputs
        )
        varied = [case.inputs[port.wired_to] for port in operator.outputs]
        wanted = sum(
            1 << i for i, x in enumerate(varied) if x is not None and x.is_floating_point()
        )
        attributes = [case.attributes[attribute.wired_to] for attribute in operator.attributes[:-1]]
        return Case(operator, inputs, (*attributes, wanted))

    def _compare_gradients(self, got: dict[str, Tensor], expected: dict[str, Tensor]) -> float:
        """The upstream gradients are about 1 in size."""
        tolerance = max(self.tolerance, 1e-3)
        return max(
            (
                compare(name, tensor, expected.get(name, tensor * 0), tolerance, terms=1)
                for name, tensor in got.items()
            ),
            default=0,
        )

    def gradient(self) -> float:
        if self.binding.function is None:
            raise SkippedError("no floating-point output")
        self._need_cpu()
        backward = self.binding.backward
        if backward is None and self.binding.reference is None:
            raise SkippedError("no backward operator and no reference")
        worst, measured = 0.0, self.binding.reference is not None
        # In half precision the reference's own rounding would be most of the difference.
        precise = [
            case
            for case in self.cases
            if all(not t.is_floating_point() or t.itemsize > 2 for t in _tensors(case))
        ]
        for case in self._each(precise or self.cases):
            if not self._has_gradient(case):
                continue
            if backward is not None and "cpu" in backward.operator.devices:
                guarded.check_writes(self._backward_case(case))
            got = self._gradients(self._kernel, case)
            if self.binding.reference is not None:
                worst = max(
                    worst, self._compare_gradients(got, self._gradients(self._reference, case))
                )
            elif (
                got
                and case.size <= 64
                and all(not t.is_floating_point() or t.itemsize == 8 for t in _tensors(case))
            ):
                leaves = case.map(Tensor.clone).for_training(self.binding)
                torch.autograd.gradcheck(_Module(self.function, case), _tensors(leaves))
                measured = True
        if not measured:
            raise SkippedError("no reference, and no small float64 case for finite differences")
        return worst

    def compile(self) -> float:
        self._need_cpu()
        worst = 0.0
        for case in self._few(3):
            torch.compiler.reset()
            backend = "aot_eager" if self.quick else "inductor"
            compiled = torch.compile(
                _Module(self.function, case), fullgraph=True, dynamic=True, backend=backend
            )
            worst = max(worst, self._compare_visible(compiled(*_tensors(case)), case))
        return worst

    def torchscript(self) -> float:
        if not hasattr(torch.jit, "script"):
            raise SkippedError("this PyTorch has no torch.jit.script")
        self._need_cpu()
        names = ", ".join(argument.name for argument in self.operator.arguments)
        header = signatures.header(self.operator, signatures.SCRIPT)
        source = f"{header}\n    return _function({names})\n"
        source = source.replace(f"def {self.operator.name}(", "def _caller(", 1)
        scope = self.function.__globals__ | {"_function": self.function}
        saved = io.BytesIO()
        torch.jit.save(
            torch.jit.script(execute(source, "oneop_script_check", scope)["_caller"]),
            saved,
        )
        scripted = torch.jit.load(io.BytesIO(saved.getvalue()))
        worst = max(
            self._compare_visible(_Module(scripted, case)(*_tensors(case)), case)
            for case in self._each()
        )
        for case in self._few(2):
            traced = torch.jit.trace(_Module(self.function, case), _tensors(case))
            worst = max(worst, self._compare_visible(traced(*_tensors(case)), case))
        return worst

    def dense_cases(self) -> Iterator[Case]:
        dense = [case for case in self.cases if all(x.is_contiguous() for x in _tensors(case))]
        return self._each(dense)

    def few_cases(self, count: int, without: Sequence[str] = ()) -> Iterator[Case]:
        usable = [
            case
            for case in self.cases
            if all(x.is_contiguous() and dtype_name(x.dtype) not in without for x in _tensors(case))
        ]
        step = len(usable) // (3 if self.quick else count) + 1
        return self._each(usable[::-step][::-1])

    def arrays(self, case: Case) -> list[Any]:
        return [None if tensor is None else arrays.to_array(tensor) for tensor in case.inputs]

    def compare_with_kernel(self, outputs: Sequence[Any], case: Case) -> float:
        tensors = [y if isinstance(y, Tensor) else arrays.from_array(y) for y in outputs]
        return self._compare(tensors, self._kernel(case))

    def through_onnx(self, run: Callable[[Path, Sequence[Any]], Any], portable: bool) -> float:
        from oneop.onnx import export

        if portable and not (self.binding.reference and self.binding.reference.exportable):
            raise SkippedError("no exportable reference")
        worst = 0.0
        for case in self._few(2, [torch.float32]) if portable else self._few(1):
            with tempfile.TemporaryDirectory() as folder:
                path, tensors = Path(folder, "model.onnx"), _tensors(case.map(Tensor.contiguous))
                export(_Module(self.function, case), tensors, path, portable=portable, check=False)
                got = run(path, tensors)
            worst = max(worst, self._compare_visible(got, case, self.tolerance if portable else 0))
        return worst
