"""Leaves CUDA tensors to mamba_ssm's kernels, beside which oneop's have not been timed."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from oneop.transformers import _past


def serves(hidden_states: Tensor) -> bool:
    """transformers has imported that package by now, if it is there and works."""
    is_exporting = torch.compiler.is_exporting() or torch.jit.is_tracing()
    return hidden_states.is_cuda and sys.modules.get("mamba_ssm") is not None and not is_exporting


def yielding(patched: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(patched)
    def forward(self: Any, hidden_states: Tensor, *args: Any, **kwargs: Any) -> Any:
        # Given several tokens, the original would forget its cached state.
        is_theirs = serves(hidden_states) and (
            hidden_states.shape[1] == 1 or _past.cached(self, *args, *kwargs.values()) is None
        )
        return (original if is_theirs else patched)(self, hidden_states, *args, **kwargs)

    return forward
