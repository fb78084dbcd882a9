"""Lets a detector export with dynamic image sizes, by replacing the calls that prevent it."""

import functools
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from oneop.transformers._replacements import Function


def _symbolic(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return any(map(_symbolic, data))
    return isinstance(data, torch.SymInt | torch.SymFloat)


def _linspace(start: Any, end: Any, steps: Any, dtype: Any = None, **options: Any) -> torch.Tensor:
    dtype = dtype or torch.get_default_dtype()
    index = torch.arange(steps, dtype=torch.promote_types(dtype, torch.float32), **options)
    return (start + index * ((end - start) / torch.sym_max(steps - 1, 1))).to(dtype)


class _Exportable(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in (torch.as_tensor, torch.linspace) and _symbolic([*args, *kwargs.values()]):
            # These two would turn a symbolic size into the example's number.
            func = _linspace if func is torch.linspace else torch.tensor
        elif getattr(func, "__name__", None) == "_is_all_true":
            # The layers' assertions end in this, which has no ONNX translation.
            func = torch.all
        return func(*args, **kwargs)


def exportable(forward: Function) -> Function:
    """The same forward, except while it is exported."""

    @functools.wraps(forward)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if not torch.compiler.is_exporting():
            return forward(*args, **kwargs)
        with _Exportable():
            return forward(*args, **kwargs)

    return wrapper
