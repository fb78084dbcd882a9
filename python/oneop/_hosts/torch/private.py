"""The private parts of PyTorch that oneop uses, all in one place.

PyTorch's own `torch.library` needs the same ones to register a gradient.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.utils import _python_dispatch, _pytree

from oneop._core import imports
from oneop._errors import LibraryError

try:
    below_autograd = torch._C._AutoDispatchBelowAutograd
    below_in_place = torch._C._AutoDispatchBelowADInplaceOrView
    any_requires_grad = torch._C._any_requires_grad
    in_torch_func = torch._C._are_functorch_transforms_active
    any_autocast = torch._C._is_any_autocast_enabled
    tracing = torch._C._is_tracing
    no_autocast = torch._C._DisableAutocast
    check_with = torch._check_with
    surely_contiguous = torch._prims_common.is_contiguous_or_false
    destroy = torch.library.Library._destroy
    tree_leaves, tree_map_only = _pytree.tree_leaves, _pytree.tree_map_only
    is_wrapper = _python_dispatch.is_traceable_wrapper_subclass
    is_all_zeros = torch.Tensor._is_zerotensor  # and has no memory
    _function_modes = torch._C._len_torch_function_stack
    _dispatch_modes = torch._C._len_torch_dispatch_stack
    _profiling = torch._C._autograd._profiler_enabled
    _set_tracing_state = torch._C._set_tracing_state  # type: ignore[attr-defined]
    _exclude = torch._C._ExcludeDispatchKeyGuard
    _ = forward_ad._current_level
except AttributeError as missing:
    raise LibraryError(f"this oneop cannot use PyTorch {torch.__version__}: {missing}") from None


def unwrapped(overload: Any) -> Any:
    """What calling an operator calls, without the Python frame between."""
    return getattr(overload, "_op", overload)


def in_forward_mode() -> bool:
    return forward_ad._current_level >= 0


def is_watched() -> bool:
    """Whether a mode, a transform, a tracer or the profiler would miss an undispatched call."""
    return bool(
        _function_modes()
        or _dispatch_modes()
        or in_torch_func()
        or any_autocast()
        or tracing()
        or _profiling()
        or forward_ad._current_level >= 0
    )


def bare_apply(function: Any) -> Any:
    """An autograd.Function's apply(), without the Python that serves torch.func."""
    return super(torch.autograd.Function, function).apply


def hint(symbol: Any) -> Any:
    """A symbol's value in the call being traced, with no guard. None if it depends on data."""
    return symbol.node.hint


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    state = torch._C._get_tracing_state()
    _set_tracing_state(None)
    try:
        yield
    finally:
        _set_tracing_state(state)


def without_key(key: str) -> torch._C._ExcludeDispatchKeyGuard:
    return _exclude(torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, key)))


def add_to_cache_keys(key: Callable[[], str]) -> None:
    """Makes torch.compile's caches depend on key(), as they do on each device's graph pass.

    The documented `cache_key_tag` is the user's to set, and holds for one thread only.
    """

    def add() -> None:
        from torch._inductor.codegen.common import custom_backend_passes
        from torch._inductor.custom_graph_pass import CustomGraphModulePass

        class Key(CustomGraphModulePass):
            def __call__(self, module: Any) -> None:
                """No graph is on a device of this name, so it never runs."""

            def uuid(self) -> str:
                return key()

        custom_backend_passes["oneop"] = Key()

    imports.after_import("torch._inductor.codegen.common", add)


@contextlib.contextmanager
def decomposing(replacements: Mapping[Any, Callable[..., Any]]) -> Iterator[None]:
    """The default ONNX exporter expands these operators, in every subgraph, if it has no node."""
    from torch._decomp import decomposition_table
    from torch._subclasses.functional_tensor import FunctionalTensorMode, dispatch_functionalize

    def without_mutation(function: Callable[..., Any]) -> Callable[..., Any]:
        """The exporter has removed mutation from the graph by then, and accepts no more."""
        return lambda *args: dispatch_functionalize(function, FunctionalTensorMode())(*args)

    decomposition_table.update({key: without_mutation(f) for key, f in replacements.items()})
    try:
        yield
    finally:
        for overload in replacements:
            del decomposition_table[overload]


def cache_shardings_by_every_argument(overload: Any) -> None:
    """DTensor remembers output shapes, by default whatever a float or a string argument is."""
    from torch.distributed.tensor import DTensor
    from torch.distributed.tensor._op_schema import RuntimeSchemaInfo

    DTensor._op_dispatcher.sharding_propagator.op_to_schema_info[overload] = RuntimeSchemaInfo(0)


def anchor(library: str, name: str) -> torch.library.Library:
    """The dispatcher frees an operator that has no registration, under whoever still holds it."""
    handle = torch.library.Library(library, "IMPL")
    handle.impl(name, torch.library.fallthrough_kernel, "TESTING_ONLY_GenericMode")
    return handle


def forget(namespace: Any, name: str) -> None:
    """Drops what torch.ops remembers of an operator."""
    if vars(namespace).pop(name, None) is not None:
        namespace._dir.remove(name)


def refresh(namespace: Any, name: str, overload: Any) -> None:
    """Makes an operator's old Python objects, and all who hold them, refer to its new schema."""
    packet, fresh = overload.overloadpacket, getattr(namespace, name)
    if fresh is packet:
        return
    for old, new in ((overload, fresh.default), (packet, fresh)):
        vars(old).clear()
        vars(old).update(vars(new))
    overload._overloadpacket, packet.default = packet, overload
    setattr(namespace, name, packet)
