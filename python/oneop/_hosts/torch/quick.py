"""An autograd function's two passes for the ordinary call, as code that is generated for each
operator. Its lists are spelled out, since building them would take as long as a small kernel.

Each pass leaves any other call to its `general` form in autograd.py.
"""

from collections.abc import Callable
from typing import Any

import torch

from oneop._core.abi import Kind
from oneop._core.source import execute
from oneop._hosts.torch.binding import Binding
from oneop._hosts.torch.wiring import Wires, frozen

Pass = Callable[..., Any]


def _defined(binding: Binding, name: str, source: str, **scope: Any) -> Any:
    module = f"oneop_{name}_{binding.operator.library}_{binding.operator.name}"
    return execute(source, module, scope | {"declined": NotImplemented})[name]


def _items(name: str, count: int) -> list[str]:
    return [f"{name}[{i}]" for i in range(count)]


def _results(binding: Binding) -> list[str]:
    count = len(binding.operator.outputs)
    return _items("found", count) if count > 1 else ["found"]


def forward(binding: Binding, wires: Wires, general: Pass) -> Any:
    """For an operator that has only to save its values as they are."""
    operator = binding.operator
    inputs = [f"x{i}" for i in range(len(operator.inputs))]
    arguments = operator.arrange(inputs, _items("attributes", len(operator.attributes)))
    values = inputs + _results(binding)
    has_lists = any(each.kind in (Kind.INTS, Kind.FLOATS) for each in operator.attributes)
    source = f"""
def forward(ctx, is_direct, attributes, {", ".join(inputs)}):
    found = direct({", ".join(arguments)}) if is_direct else declined
    if found is declined:
        return general(ctx, False, attributes, {", ".join(inputs)})
    ctx.call = True, {"frozen(attributes)" if has_lists else "attributes"}
    ctx.save_for_backward({", ".join(values[i] for i in wires.saved)})
    return found
"""
    scope = {"direct": binding.direct, "general": general, "frozen": frozen}
    return _defined(binding, "forward", source, **scope)


def backward(binding: Binding, wires: Wires, general: Pass) -> Any:
    """It unpacks the saved tensors for `general` too, since checkpointing allows that only once."""
    operator = binding.operator
    available = _items("saved", len(wires.saved)) + _items("upstream", len(operator.outputs))
    needed = _items("needed", 2 + len(operator.inputs))[2:]
    wanted = " | ".join(f"{needed[target]} << {bit}" for bit, target in enumerate(wires.targets))
    arguments = wires.backward.operator.arrange(
        [available[i] for i in wires.arguments],
        [*[f"attributes[{i}]" for i in wires.attributes], wanted],
    )
    gradients = ["None"] * len(operator.inputs)
    for target, result in zip(wires.targets, _results(wires.backward), strict=True):
        gradients[target] = f"{result} if {needed[target]} else None"
    source = f"""
def backward(ctx, *upstream):
    (wired, attributes), saved, needed = ctx.call, ctx.saved_tensors, ctx.needs_input_grad
    if wired and not (is_compiling() or is_grad_enabled()):
        found = kernel.shortcut({", ".join(arguments)})
        if found is not declined:
            return None, None, {", ".join(gradients)}
    return general(ctx, upstream, saved)
"""
    scope = {"is_compiling": torch.compiler.is_compiling, "is_grad_enabled": torch.is_grad_enabled}
    return _defined(binding, "backward", source, kernel=wires.backward, general=general, **scope)
