"""Where the right answer comes from: the reference, or else the kernel in its widest dtypes."""

import abc
import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from oneop._check import pace, results
from oneop._check.cases import Case
from oneop._check.results import Results
from oneop._check.witness import IN_REFERENCE, Witness
from oneop._hosts.torch.binding import Binding
from oneop._hosts.torch.reference import Reference

# PyTorch leaves it open which of several equal values these choose.
_FREE_ON_TIES = {"topk", "kthvalue", "median", "nanmedian", "mode", "sort", "argsort"}


class Oracle(abc.ABC):
    is_reference: bool
    # Whether the last answer was one of several right ones, if the inputs had ties.
    free_on_ties = False

    @abc.abstractmethod
    def exact(self, case: Case) -> Results:
        """As precisely as it can be known."""

    @abc.abstractmethod
    def plain(self, case: Case) -> Results:
        """In the case's own dtypes, where that is a fair standard for the kernel."""


class _InFloat64(TorchFunctionMode):
    """Turns a reference's own float32, as in `x.float()`, into float64."""

    def __init__(self) -> None:
        super().__init__()
        self.free_on_ties = False

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        self.free_on_ties |= name in _FREE_ON_TIES and not kwargs.get("stable")
        if func is Tensor.float:
            return args[0].double()
        if name != "view":  # which reads bits
            args = [torch.float64 if arg is torch.float32 else arg for arg in args]
            if kwargs.get("dtype") is torch.float32:
                kwargs = kwargs | {"dtype": torch.float64}
        return func(*args, **kwargs)


def _double(tensor: Tensor) -> Tensor:
    return (tensor.double() if tensor.is_floating_point() else tensor).contiguous()


class ByReference(Oracle):
    is_reference = True

    def __init__(self, reference: Reference, witness: Witness, bounded: bool) -> None:
        self.reference, self.witness, self.bounded = reference, witness, bounded

    def _in_float64(self, inputs: Sequence[Any], attributes: Sequence[Any]) -> Sequence[Any]:
        default = torch.get_default_dtype()
        torch.set_default_dtype(torch.float64)
        try:
            with _InFloat64() as mode:
                outputs = self.reference(inputs, attributes)
        finally:
            torch.set_default_dtype(default)
        self.free_on_ties = mode.free_on_ties
        return outputs

    def _run(self, function: results.Function, case: Case) -> Results:
        work = functools.partial(results.of, function, case)
        with self.witness.during(IN_REFERENCE):
            return pace.bounded(work) if self.bounded and not case.authored else work()

    def exact(self, case: Case) -> Results:
        """A reference that reads bits, or has float32 constants, may not take float64."""
        with contextlib.suppress(Exception):
            return self._run(self._in_float64, case.map(_double))
        return self.plain(case)

    def plain(self, case: Case) -> Results:
        return self._run(self.reference, case.map(Tensor.contiguous))


class ByKernel(Oracle):
    is_reference = False

    def __init__(self, binding: Binding) -> None:
        self.binding = binding

    def widened(self, case: Case) -> Case:
        """Dense, with each floating input in the widest dtype that it may have."""
        changed = {}
        for i, (port, x) in enumerate(zip(case.operator.inputs, case.inputs, strict=True)):
            if x is not None and x.is_floating_point():
                wide = [name for name in ("float64", "float32") if name in port.dtypes]
                changed[i] = x.to(getattr(torch, wide[0])) if wide else x
        return case.variant(changed).map(Tensor.contiguous)

    def exact(self, case: Case) -> Results:
        return results.of(self.binding.outputs, self.widened(case))

    plain = exact
