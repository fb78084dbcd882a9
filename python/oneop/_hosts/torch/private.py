"""The private parts of PyTorch that oneop uses, all in one place.

PyTorch's own `torch.library` needs the same ones to register a gradient.
"""

import contextlib
import ctypes
import functools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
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
    tracing = torch._C._is_tracing
    no_autocast = torch._C._DisableAutocast
    check, check_with = torch._check, torch._check_with
    surely_contiguous = torch._prims_common.is_contiguous_or_false
    destroy = torch.library.Library._destroy
    tree_leaves, tree_map_only = _pytree.tree_leaves, _pytree.tree_map_only
    is_wrapper = _python_dispatch.is_traceable_wrapper_subclass
    _python_kernels = torch.library._impls
    _tensor_keys, _force_keys = torch._C._dispatch_keys, torch._C._ForceDispatchKeyGuard
    _set_tracing_state = torch._C._set_tracing_state  # type: ignore[attr-defined]
    _exclude = torch._C._ExcludeDispatchKeyGuard
    _ = forward_ad._current_level
except AttributeError as missing:
    raise LibraryError(f"this oneop cannot use PyTorch {torch.__version__}: {missing}") from None


def _keys(*names: str) -> torch._C.DispatchKeySet:
    sets = (torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, name)) for name in names)
    return functools.reduce(operator.or_, sets)


# The dispatcher's keys that an ordinary call passes. The shortcut knows no others.
_THREAD_KEYS = _keys("BackendSelect", "ADInplaceOrView")
_DEVICE_KEYS = ("CPU", "CUDA", "AutogradCPU", "AutogradCUDA")
_PLAIN_KEYS = _keys(*_DEVICE_KEYS, "ADInplaceOrView", "AutocastCPU", "AutocastCUDA").raw_repr()
_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
_INFERENCE_SKIPS = _keys("AutogradCPU", "AutogradOther", "AutogradNestedTensor", "ADInplaceOrView")

NO_FORWARD_MODE = forward_ad, "_current_level", -1


def in_forward_mode() -> bool:
    return forward_ad._current_level >= 0


def is_plain(x: Any) -> bool:
    """Whether it is a tensor whose values simply lie in its memory."""
    return type(x) in _PLAIN_TYPES and not _tensor_keys(x).raw_repr() & ~_PLAIN_KEYS


def overrides(library: str, name: str) -> tuple[str, ...]:
    """How torch.library would list a user's own kernels for an operator."""
    return tuple(f"{library}/{name}/{key}" for key in ("BackendSelect", *_DEVICE_KEYS))


def _word_at(address: int) -> int:
    return ctypes.c_uint64.from_address(address).value


def _field_of(samples: Mapping[int, int], most_bytes: int) -> int | None:
    """The offset at which the object at each of these addresses has the word given for it."""
    fits = (
        offset
        for offset in range(0, most_bytes, 8)
        if all(_word_at(address + offset) == word for address, word in samples.items())
    )
    return next(fits, None)


@functools.cache
def facts_of_ordinary_calls() -> dict[str, Any] | None:
    """For shortcut.cc, which reads two fields whose places differ between releases. So this finds
    them in sample tensors, and gives None if it cannot."""
    with torch._C.DisableTorchFunction(), _force_keys(_THREAD_KEYS, _keys("Python")):  # no modes
        plain = torch.empty(1, dtype=torch.complex64, device="cpu")
        samples = plain, plain.conj(), plain._neg_view()
    implementation_at = _field_of({id(x): x._cdata for x in samples}, torch.Tensor.__basicsize__)
    keys_at = _field_of({x._cdata: _tensor_keys(x).raw_repr() for x in samples}, 256)
    if implementation_at is None or keys_at is None:
        return None
    return {
        "implementation_at": implementation_at,
        "keys_at": keys_at,
        "plain_types": _PLAIN_TYPES,
        "plain_keys": _PLAIN_KEYS,
        "usual_included": _THREAD_KEYS.raw_repr(),
        "usual_excluded": _INFERENCE_SKIPS.raw_repr(),  # turning autocast on changes another
        "python_kernels": _python_kernels,
    }


def bare_apply(function: Any) -> Any:
    """An autograd.Function's apply(), without the Python that serves torch.func."""
    return super(torch.autograd.Function, function).apply


def apply_at_one_level(function: Any, *args: Any) -> Any:
    """An autograd.Function, for the level of torch.func that has reached an autograd kernel."""
    from torch._functorch.utils import enable_single_level_autograd_function

    members = {name: staticmethod(getattr(function, name)) for name in ("forward", "backward")}
    own: Any = type(function.__name__, (torch.autograd.function._SingleLevelFunction,), members)
    with enable_single_level_autograd_function():
        return own.apply(*args)


@contextlib.contextmanager
def for_lower_levels() -> Iterator[None]:
    """Below autograd, in a Function's forward(). That turns off what other levels must record."""
    with below_autograd(), contextlib.ExitStack() as modes:
        if in_torch_func():
            modes.enter_context(torch.enable_grad())
            modes.enter_context(forward_ad._set_fwd_grad_enabled(True))
        yield


def hint(symbol: Any) -> Any:
    """A symbol's value in the call being traced, with no guard. None if it depends on data."""
    return symbol.node.hint


def symbol_values(extents: Sequence[Any]) -> dict[Any, int]:
    """The value, in the call that was traced, of each symbol in these extents."""
    values: dict[Any, int] = {}
    for extent in extents:
        shapes = extent.node.shape_env
        known = getattr(shapes, "backed_var_to_val", None) or shapes.var_to_val  # up to 2.10
        values |= {s: int(known[s]) for s in sorted(extent.node.expr.free_symbols, key=str)}
    return values


def base_of(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if tensor._base is None else tensor._base


def trace_as_one_step(function: Callable[..., Any]) -> None:
    """torch.compile then leaves the function to the tracers that follow its own."""
    imports.after_import("torch._dynamo", lambda: torch.compiler.allow_in_graph(function))


def guard(holds: Callable[..., bool], values: Sequence[Any]) -> None:
    """Has torch.compile reuse the graph that it is tracing only while holds(*values). Each value is
    a number, a symbol that is known before the graph runs, or a tuple of those."""
    from torch._dynamo.source import GlobalStateSource
    from torch.fx.experimental.symbolic_shapes import ShapeGuardPythonPrinter

    if torch.compiler.is_exporting() or torch._guards.TracingContext.try_get() is None:
        return
    constants: list[Any] = []

    def spell(value: Any) -> str:
        if isinstance(value, tuple):
            return f"({''.join(spell(item) + ', ' for item in value)})"
        if not isinstance(value, torch.SymInt | torch.SymFloat):
            constants.append(value)
            return f"constants[{len(constants) - 1}]"
        node: Any = value.node
        sources = node.shape_env.var_to_sources
        printer = ShapeGuardPythonPrinter(sources, _source_name, sources)
        return printer.doprint(node.expr)

    code = [f"holds(*{spell(tuple(values))})"]

    def oneop_shapes(builder: Any, _: Any) -> None:
        scope = torch._dynamo.guards._get_closure_vars() | {"holds": holds, "constants": constants}
        scope |= torch.fx.experimental.symbolic_shapes.SYMPY_INTERP
        builder.add_python_lambda_leaf_guard_to_root(code, code, closure_vars=scope)

    guards = torch._guards.TracingContext.get().guards_context.dynamo_guards
    guards.add(GlobalStateSource().make_guard(oneop_shapes))


def _source_name(source: Any) -> str:
    return source.name() if callable(source.name) else source.name  # a method up to 2.10


def would_misplace(view: torch.Tensor) -> bool:
    """Whether a write to it is being compiled by an Inductor from before 2.15. That counts a graph
    input's own offset twice, and nothing here tells an input's offset from the view's."""
    if torch._guards.CompileContext.try_get() is None or torch.__version__ >= "2.15":
        return False
    offset = view.storage_offset()
    return (hint(offset) if isinstance(offset, torch.SymInt) else offset) != 0


def keep_storage_offsets() -> None:
    """Inductor takes a view's symbolic offset to be 0, so a write to cache[1] would reach cache[0].
    It reads a symbolic size off the traced node, and this does so for the offset."""

    def add() -> None:
        from torch._inductor import lowering, virtualized

        def traced_offset(tensor: Any) -> Any:
            offset = virtualized.V.graph.current_node.meta["val"]
            return offset.node.expr if isinstance(offset, torch.SymInt) else offset

        lowering.register_lowering(torch.ops.aten.sym_storage_offset.default)(traced_offset)

    imports.after_import("torch._inductor.lowering", add)


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    if not tracing():  # setting the state would enable the tracer's key
        yield
        return
    state = torch._C._get_tracing_state()
    _set_tracing_state(None)
    try:
        yield
    finally:
        _set_tracing_state(state)


def trace_as(tensor: torch.Tensor, other: torch.Tensor) -> None:
    """From here on, torch.jit's trace has the other's value wherever the tensor is read."""
    torch._C._set_value_trace(tensor, torch._C._get_value_trace(other))  # type: ignore[attr-defined]


def without_key(key: str) -> torch._C._ExcludeDispatchKeyGuard:
    return _exclude(_keys(key))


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


def inductor_has_a_compiler() -> bool:
    from torch._inductor import cpp_builder

    try:
        return bool(cpp_builder.get_cpp_compiler())
    except RuntimeError:
        return False
