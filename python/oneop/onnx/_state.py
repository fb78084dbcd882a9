"""A model's own state during an export, which runs it and must leave it as it was."""

import collections
import contextlib
import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from oneop._errors import OneopError

_CONTAINERS = (dict, list, collections.OrderedDict, collections.defaultdict, collections.deque)
_BOOKKEEPING = frozenset(vars(torch.nn.Module()))


def _modules(model: Any) -> list[tuple[str, torch.nn.Module]]:
    return list(model.named_modules()) if isinstance(model, torch.nn.Module) else []


def _held(name: str, value: Any, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """A value and all that plain containers in it hold, each once, with a name."""
    if id(value) in seen:
        return
    seen.add(id(value))
    yield name, value
    if isinstance(value, dict | list | tuple | collections.deque):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _held(f"{name}[{key!r}]", item, seen)


def _state(model: Any) -> dict[str, Any]:
    """Its buffers and its modules' own attributes, by name."""
    found: dict[str, Any] = {}
    seen: set[int] = set()
    for prefix, module in _modules(model):
        own = ((name, x) for name, x in vars(module).items() if name not in _BOOKKEEPING)
        for name, value in (*module.named_buffers(recurse=False), *own):
            found |= dict(_held(f"{prefix}.{name}".lstrip("."), value, seen))
    return found


def tensors(model: Any, parameters: bool = True) -> dict[str, Tensor]:
    found = {name: x for name, x in _state(model).items() if isinstance(x, Tensor)}
    return found | (dict(model.named_parameters()) if parameters and _modules(model) else {})


@contextlib.contextmanager
def evaluating(model: Any) -> Iterator[None]:
    """Dropout would spoil the comparison, and batch normalisation would learn from the examples."""
    modes = [(module, module.training) for _, module in _modules(model)]
    for module, _ in modes:
        module.training = False
    try:
        yield
    finally:
        for module, training in modes:
            module.training = training


def _is_written(tensor: Tensor, version: int | None, before: Tensor) -> bool:
    if version is not None:
        return tensor._version != version
    return not bool(((tensor == before) | before.isnan()).all())  # inference mode counts nothing


@contextlib.contextmanager
def restored(model: Any, parameters: bool = False) -> Iterator[list[str]]:
    """Undoes what running the model does to it. The list then names the tensors that it wrote.

    `parameters` says to keep copies of those too.
    """
    plain = [m for _, m in _modules(model) if not isinstance(m, torch.jit.ScriptModule)]
    containers: list[Any] = [table for m in plain for table in (vars(m), m._buffers)]
    containers += [x for x in _state(model).values() if type(x) in _CONTAINERS]
    contents = list(map(copy.copy, containers))
    buffers = dict(model.named_buffers()) if plain else {}
    kept = {
        name: (x, None if x.is_inference() else x._version, x.detach().clone())
        for name, x in tensors(model, parameters).items()
    }
    written: list[str] = []
    try:
        yield written
    finally:
        now = dict(model.named_buffers()) if plain else {}
        written += [name for name, buffer in buffers.items() if now.get(name) is not buffer]
        for container, entries in zip(containers, contents, strict=True):
            container.clear()
            (container.update if isinstance(container, dict) else container.extend)(entries)
        for name, (tensor, version, before) in kept.items():
            if _is_written(tensor, version, before):
                written.append(name)
                with torch.inference_mode(tensor.is_inference()):
                    tensor.detach().copy_(before)


def refuse_writes(written: list[str], program: Any) -> None:
    """`program` is the default exporter's, which traces the model and does not run it."""
    if program is not None:
        signature = program.exported_program.graph_signature
        written = [*written, *signature.buffers_to_mutate.values()]
        written += signature.parameters_to_mutate.values()
    if written:
        raise OneopError(
            f"the model writes to its own {written[0]}, and an ONNX file would forget that between "
            "calls. Pass that tensor in as an input, and return it"
        )
