"""Ordinary calls go round the dispatcher, which costs more than a small operator does.

src/hosts/torch/shortcut.cc tells which calls are ordinary, from the settings that this gives it.
"""

import ctypes
import types
from collections.abc import Callable
from typing import Any

from oneop._core import registry
from oneop._hosts.common import functions
from oneop._hosts.torch import private, refusals, routes
from oneop._hosts.torch.binding import Binding, decline


def make_direct(binding: Binding) -> Callable[..., Any]:
    """The library's own function for an ordinary call. It records no gradient."""
    operator = binding.operator
    # The dispatcher counts changes to a tensor, and gives the warnings about determinism.
    if operator.mutated or operator.nondeterministic:
        return decline
    maker = getattr(binding.file.handle, "oneop_torch_direct", None)
    return (maker and functions.native(maker, operator)) or decline


def make(binding: Binding) -> Callable[..., Any]:
    """The function that takes any call. The binding has its `direct` and its autograd function."""
    maker = getattr(registry.built_in().handle, "oneop_torch_shortcut", None)
    facts = private.facts_of_ordinary_calls()
    if maker is None or facts is None:
        return decline
    operator, is_direct = binding.operator, binding.direct is not decline

    def below_autograd(*args: Any) -> Any:
        return refusals.run(routes.kernel, binding, *operator.complete(args))

    def recorded(_: bool, attributes: tuple[Any, ...], *inputs: Any) -> Any:
        return refusals.run(routes.recorded, binding, inputs, attributes)

    settings = types.SimpleNamespace(
        **facts,
        is_direct=is_direct,
        unrecorded=binding.direct if is_direct else below_autograd,
        recorded=binding.function
        and (private.bare_apply(binding.function) if is_direct else recorded),
        overrides=private.overrides(operator.library, operator.name),
        conditions=((binding.file, "retired", False), private.NO_FORWARD_MODE),
    )
    return functions.native(maker, operator, ctypes.py_object(settings)) or decline
