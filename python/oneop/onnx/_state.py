"""A model's own state during an export, which runs it and must leave it as it was."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from oneop._errors import OneopError


def _modules(model: Any) -> list[tuple[str, torch.nn.Module]]:
    return list(model.named_modules()) if isinstance(model, torch.nn.Module) else []


def tensors(model: Any) -> dict[str, Tensor]:
    """Its buffers and the tensors among its attributes, by name."""
    return {
        f"{prefix}.{name}".lstrip("."): value
        for prefix, module in _modules(model)
        for name, value in (*module.named_buffers(recurse=False), *vars(module).items())
        if isinstance(value, Tensor)
    }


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
def restored(model: Any) -> Iterator[list[str]]:
    """Undoes what running the model does to it. The list then names the tensors that it wrote."""
    plain = [m for _, m in _modules(model) if not isinstance(m, torch.jit.ScriptModule)]
    tables = [(table, dict(table)) for m in plain for table in (vars(m), m._buffers)]
    buffers = dict(model.named_buffers()) if plain else {}
    kept = {
        name: (x, None if x.is_inference() else x._version, x.detach().clone())
        for name, x in tensors(model).items()
    }
    written: list[str] = []
    try:
        yield written
    finally:
        now = tensors(model)
        written += [name for name, buffer in buffers.items() if now.get(name) is not buffer]
        for table, entries in tables:
            table.clear()
            table.update(entries)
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
    if written:
        raise OneopError(
            f"the model writes to its own {written[0]}, and an ONNX file would forget that between "
            "calls. Pass that tensor in as an input, and return it"
        )
