"""Runs a call on several of PyTorch's threads, where the rest of a check uses one."""

import torch
from torch import Tensor

from oneop._check import results
from oneop._check.cases import Case
from oneop._check.results import Results
from oneop._hosts.torch.binding import Binding
from oneop._hosts.torch.compare import MismatchError

_COUNTS = (2, 4)


def _bits(tensor: Tensor) -> Tensor:
    return tensor.detach().contiguous().view(-1).view(torch.uint8)


def on_several(binding: Binding, case: Case, alone: Results) -> list[Results]:
    """Raises if the bits change. A nondeterministic kernel's results are returned, to be judged."""
    before, found = torch.get_num_threads(), []
    try:
        for count in _COUNTS:
            torch.set_num_threads(count)
            found.append(results.of(binding.outputs, case))
    finally:
        torch.set_num_threads(before)
    kernels = [binding, *[binding.backward] * bool(case.wanted)]
    if any(kernel and "cpu" in kernel.operator.nondeterministic for kernel in kernels):
        return found
    for count, other in zip(_COUNTS, found, strict=True):
        for name, tensor in other.items():
            if not torch.equal(_bits(tensor), _bits(alone[name])):
                raise MismatchError(
                    f"{name} is not the same on {count} threads as on one: they share memory that "
                    "one of them writes"
                )
    return []
