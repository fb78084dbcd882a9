"""The private parts of PyTorch that oneop uses, all in one place.

PyTorch's own `torch.library` needs the same ones to register a gradient.
"""

from typing import Any

import torch
from torch.autograd import forward_ad
from torch.utils import _pytree

from oneop._errors import LibraryError

try:
    below_autograd = torch._C._AutoDispatchBelowAutograd
    any_requires_grad = torch._C._any_requires_grad
    in_torch_func = torch._C._are_functorch_transforms_active
    any_autocast = torch._C._is_any_autocast_enabled
    tracing = torch._C._is_tracing
    check_value = torch._check_value
    tree_leaves, tree_map_only = _pytree.tree_leaves, _pytree.tree_map_only
    _exclude = torch._C._ExcludeDispatchKeyGuard
    _ = forward_ad._current_level
except AttributeError as missing:
    raise LibraryError(f"this oneop cannot use PyTorch {torch.__version__}: {missing}") from None


def unwrapped(overload: Any) -> Any:
    """What calling an operator calls, without the Python frame between."""
    return getattr(overload, "_op", overload)


def in_forward_mode() -> bool:
    return forward_ad._current_level >= 0


def without_key(key: str) -> torch._C._ExcludeDispatchKeyGuard:
    return _exclude(torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, key)))
