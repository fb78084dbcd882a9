"""Lets a detector export with dynamic image sizes, by replacing the calls that prevent it."""

import contextlib
import functools
import sys
from collections.abc import Iterator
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


def _isin(elements: torch.Tensor, members: torch.Tensor) -> torch.Tensor:
    return (elements[..., None] == members.flatten()).any(-1)


def _running(extreme: Function, x: torch.Tensor, dim: int) -> tuple[torch.Tensor, torch.Tensor]:
    """cummax or cummin, by comparing every pair of places. It serves a prompt's few tokens."""
    x = x.movedim(dim, -1)
    places = torch.arange(x.shape[-1], device=x.device)
    earlier = torch.where(places <= places[:, None], x[..., None, :], x[..., :1, None])
    values = extreme(earlier, -1)
    reached = (earlier == values[..., None]) & (places <= places[:, None])
    return values.movedim(-1, dim), (reached * places).amax(-1).movedim(-1, dim)


# These have no ONNX translation.
_UNTRANSLATED: dict[Any, Function] = {
    torch.isin: _isin,
    torch.cummax: functools.partial(_running, torch.amax),
    torch.cummin: functools.partial(_running, torch.amin),
}


@contextlib.contextmanager
def _keeping_symbols(model: torch.nn.Module) -> Iterator[None]:
    """transformers' torch_int() would turn a symbolic size into the example's number. No mode sees
    that, so for a while the model's modules get one that differs only for a symbol."""
    scopes = [vars(sys.modules[name]) for name in {type(m).__module__ for m in model.modules()}]
    originals = [(scope, scope["torch_int"]) for scope in scopes if "torch_int" in scope]
    for scope, original in originals:
        scope["torch_int"] = lambda x, own=original: torch.sym_int(x) if _symbolic(x) else own(x)
    try:
        yield
    finally:
        for scope, original in originals:
            scope["torch_int"] = original


class _Exportable(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in (torch.as_tensor, torch.linspace) and _symbolic([*args, *kwargs.values()]):
            # These two would turn a symbolic size into the example's number.
            func = _linspace if func is torch.linspace else torch.tensor
        elif getattr(func, "__name__", None) == "_is_all_true":
            # The layers' assertions end in this, which has no ONNX translation.
            func = torch.all
        return _UNTRANSLATED.get(func, func)(*args, **kwargs)


def exportable(forward: Function) -> Function:
    """The same forward, except while it is exported."""

    @functools.wraps(forward)
    def wrapper(model: torch.nn.Module, *args: Any, **kwargs: Any) -> Any:
        if not torch.compiler.is_exporting():
            return forward(model, *args, **kwargs)
        with _Exportable(), _keeping_symbols(model):
            return forward(model, *args, **kwargs)

    return wrapper
