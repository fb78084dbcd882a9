"""Registers a library's Python side with PyTorch, and withdraws it when the library is reloaded."""

import sys
from collections.abc import Callable, Collection
from types import ModuleType
from typing import Any

import torch

from oneop._core import imports, registry
from oneop._core.files import LibraryFile
from oneop._errors import LibraryError
from oneop._hosts.torch import dispatch, functions, private, reference, sharding, shortcut, symbolic
from oneop._hosts.torch.binding import BINDINGS, Binding

_handles: dict[str, torch.library.Library] = {}  # a registration ends when its handle is collected
# For each operator that has ever been withdrawn, what keeps its place in the dispatcher, and the
# Python object for it, which PyTorch's C++ goes on using.
_anchors: dict[str, tuple[torch.library.Library, Any]] = {}


def _overload(file: LibraryFile, name: str) -> Any:
    namespace = getattr(torch.ops, file.name)
    if (anchor := _anchors.get(f"{file.name}::{name}")) is not None:
        private.refresh(namespace, name, anchor[1])
    packet = getattr(namespace, name, None)
    if not hasattr(packet, "default"):
        raise LibraryError(f"{file.name}::{name}: PyTorch uses torch.ops.{file.name}.{name} itself")
    return packet.default  # type: ignore[union-attr]


def register(file: LibraryFile) -> dict[str, Callable[..., Any]]:
    """Returns the typed functions. The library's own C++ has defined the operators."""
    references = reference.read(file)
    bindings = {
        name: Binding(operator, file, _overload(file, name), references.get(name))
        for name, operator in file.operators.items()
    }
    for binding in bindings.values():
        if binding.operator.backward_of is not None:
            binding.forward = bindings[binding.operator.backward_of]
            binding.forward.backward = binding
        if binding.operator.tangent_of is not None:
            bindings[binding.operator.tangent_of].tangent = binding
    if hasattr(file.handle, "oneop_torch_yield_autograd"):  # one from oneop 0.2 has nothing there
        file.handle.oneop_torch_yield_autograd()
    _handles[file.name] = torch.library.Library(file.name, "FRAGMENT")
    for binding in bindings.values():
        binding.direct = shortcut.make_direct(binding)
        dispatch.register(_handles[file.name], binding)
        binding.shortcut = shortcut.make(binding)
        BINDINGS[binding.overload] = binding
    forwards = [bindings[operator.name] for operator in file.forward_operators]

    def register_later(module: str, part: ModuleType, chosen: Collection[Binding]) -> None:
        def register_those_left() -> None:
            for binding in chosen:
                if BINDINGS.get(binding.overload) is binding:
                    part.register(binding)

        imports.after_import(module, register_those_left)

    register_later("torch.onnx", symbolic, forwards)
    register_later("torch.distributed.tensor", sharding, bindings.values())
    return {binding.operator.name: functions.generate(binding) for binding in forwards}


def withdraw(file: LibraryFile) -> None:
    for overload, binding in list(BINDINGS.items()):
        if binding.file is not file:
            continue
        del BINDINGS[overload]
        if binding.operator.qualified_name not in _anchors:
            anchor = private.anchor(file.name, binding.operator.name)
            _anchors[binding.operator.qualified_name] = anchor, overload
        private.forget(getattr(torch.ops, file.name), binding.operator.name)
    if (handle := _handles.pop(file.name, None)) is not None:
        private.destroy(handle)
    if "torch._dynamo" in sys.modules:  # its graphs hold the old reference and shape rule
        torch.compiler.reset()


private.keep_storage_offsets()
# The caches on disk know an operator only by its name, but hold what its reference traced to.
private.add_to_cache_keys(
    lambda: " ".join(sorted(file.digest for file in registry.current.values()))
)
