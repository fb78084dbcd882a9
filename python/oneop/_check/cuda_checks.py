"""The two columns of `oneop check` that run CUDA kernels: on a GPU, and simulated on the CPU."""

from pathlib import Path

import torch
from torch import Tensor

from oneop._check import guarded, simulated
from oneop._check.cases import Case
from oneop._check.torch_checks import Checks
from oneop._hosts.common.subject import SkippedError

_SMALL = 1000  # elements. The simulator has a real thread for each of a GPU's, and is slow


def _on_cuda(tensor: Tensor) -> Tensor:
    """With the same strides and offset, which .cuda() would not keep."""
    memory = tensor.new_empty(0).set_(tensor.untyped_storage()).cuda()
    return memory.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


class CudaChecks(Checks):
    """The expected values are the CPU kernel's, or the reference's if there is no such kernel."""

    def _has_gradient_oracle(self, case: Case) -> bool:
        backward = self.binding.backward
        if backward is None or not self._has_gradient(case):
            return False
        return "cpu" in backward.operator.devices or self.binding.reference is not None

    def cuda(self) -> float:
        if "cuda" not in self.operator.devices:
            raise SkippedError("no CUDA kernel in this build")
        if not torch.cuda.is_available():
            raise SkippedError("no GPU")
        self._need_cpu()
        backward = self.binding.backward
        worst = 0.0
        for case in self._each():
            moved = case.map(_on_cuda)
            guarded.check_writes(moved)
            got = self._kernel(moved)
            worst = max(worst, self._compare(got, self._kernel(case), self.tolerance))
            if backward and "cuda" in backward.operator.devices and self._has_gradient_oracle(case):
                guarded.check_writes(self._backward_case(moved))
                self._compare_gradients(
                    self._gradients(self._kernel, moved), self._gradients(self._kernel, case)
                )
        return worst

    def _affordable(self) -> list[Case]:
        """The small cases, and one of each large shape, where blocks and warps must cooperate."""
        small = [case for case in self.cases if case.size <= _SMALL]
        large = {case.inputs[0].shape: case for case in reversed(self.cases) if case.size > _SMALL}
        return [*small[:: 4 if self.quick else 1], *reversed(large.values())]

    def simulated(self, library: Path) -> float:
        self._need_cpu()
        worst = 0.0
        with simulated.simulator(library) as simulate:
            for number, case in enumerate(self._each(self._affordable())):
                deterministic = number % 2 == 1
                got = simulate(case, deterministic)
                if got is None:
                    raise SkippedError("no CUDA kernel")
                worst = max(worst, self._compare(got, self._kernel(case), self.tolerance))
                if not self._has_gradient_oracle(case):
                    continue
                backward = self._backward_case(case)
                if (gradients := simulate(backward, deterministic)) is not None:
                    expected = self._gradients(self._kernel, case)
                    pairs = zip(backward.operator.outputs, gradients, strict=True)
                    self._compare_gradients(
                        {port.name: tensor for port, tensor in pairs if port.name in expected},
                        expected,
                    )
        return worst
