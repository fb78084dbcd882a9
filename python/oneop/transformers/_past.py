"""Hands a Mamba layer's cached state to its scan, to which transformers itself passes none."""

import functools
import threading
from collections.abc import Callable
from typing import Any

from torch import Tensor

_call = threading.local()


def next_state() -> Tensor | None:
    """Where the layer's next scan starts. It makes one for each head, in order."""
    states = getattr(_call, "states", None)
    return states.pop(0) if states else None


def cached(layer: Any, *arguments: Any) -> Tensor | None:
    """The layer's state in the cache that is among its arguments, if it has one."""
    caches = [x for x in arguments if hasattr(x, "get_recurrent_state")]
    return caches[0].get_recurrent_state(layer.layer_idx, state_idx=0) if caches else None


def carried(forward: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(forward)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        state = cached(self, *args, *kwargs.values())
        if state is None:
            return forward(self, *args, **kwargs)
        _call.states = list(state.unbind(1)) if state.dim() == 4 else [state]
        try:
            return forward(self, *args, **kwargs)
        finally:
            _call.states = None

    return wrapper
