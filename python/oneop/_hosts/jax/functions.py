"""Generates an operator's typed function in JAX."""

import functools
from collections.abc import Callable, Collection
from typing import Any

import jax
from jax import numpy as jnp

from oneop._core import registry, signatures, values
from oneop._core.abi import Flag, Kind
from oneop._core.files import LibraryFile
from oneop._core.table import Attribute, Operator, Port
from oneop._errors import ArgumentError, LibraryError
from oneop._hosts.common import functions
from oneop._hosts.jax import second_order, transforms
from oneop._hosts.jax.call import CAPTURABLE, Plan
from oneop._hosts.numpy import arrays

_targets: dict[str, LibraryFile] = {}
_compiled = jax.jit(transforms.call, static_argnums=(0, 1))
_compiled_twice = jax.jit(second_order.call, static_argnums=(0, 1))


@functools.cache
def target_of(file: LibraryFile) -> str:
    """Registers the library with XLA, which keeps a name for good. So a reload gets another."""
    if jax.__version_info__ < (0, 10):
        raise LibraryError(f"oneop needs JAX 0.10 or later, and this is {jax.__version__}")
    name = f"oneop_{file.name}"
    name += f"_{file.digest[:12]}" * (name in _targets)
    handlers = [(name, "cpu", "oneop_xla_cpu"), (name, "CUDA", "oneop_xla_cuda")]
    if any(operator.capturable for operator in file.operators.values()):
        handlers.append((name + CAPTURABLE, "CUDA", "oneop_xla_cuda_capturable"))
    for target, platform, symbol in handlers:
        handler = jax.ffi.pycapsule(getattr(file.handle, symbol))
        jax.ffi.register_ffi_target(target, handler, platform=platform)
    _targets[name] = file
    return name


def _retrace_after_reload(file: LibraryFile) -> None:
    if file in _targets.values():
        jax.clear_caches()


registry.on_retire.append(_retrace_after_reload)


def _is_unknown(item: Any) -> bool:
    return isinstance(item, jax.core.Tracer) or (
        hasattr(item, "dimension_as_value") and jax.export.is_symbolic_dim(item)
    )


def _placeholder(operator: Operator, attribute: Attribute, usual: Any, item: Any) -> Any:
    """For the shape rule. If a shape depends on the real value, the handler fails."""
    if not _is_unknown(item):
        return item
    if Flag.SYMBOLIC in attribute.flags and isinstance(item, jax.core.Tracer):
        raise ArgumentError(
            f"{operator.qualified_name}: {attribute.name}: expected a static value, since it sets "
            "a shape, got a traced one. Use static_argnums"
        )
    if Flag.SYMBOLIC in attribute.flags:
        return item
    usual = float(usual) if jnp.issubdtype(jnp.asarray(item).dtype, jnp.floating) else usual
    return [usual] * len(item) if getattr(item, "ndim", 0) else usual


def _setting(attribute: Attribute, value: Any) -> Any:
    value = values.plain(attribute, value)
    return tuple(value) if isinstance(value, list) else value


def _placeholders(operator: Operator, attribute: Attribute, value: Any) -> list[Any]:
    """Settings to try for a value that has unknown numbers."""
    default = [attribute.default] if isinstance(attribute.default, int | float) else []
    fillers = [
        functools.partial(_placeholder, operator, attribute, usual)
        for usual in (*default, *values.PLACEHOLDERS)
    ]
    return [_setting(attribute, jax.tree.map(fill, value)) for fill in fillers]


def _choose(operator: Operator, choices: list[list[Any]], unknown: Collection[int]) -> list[Any]:
    """One setting for each attribute. Symbolic extents stay, but check() sees them as 1."""
    symbolic = {i for i in unknown if Flag.SYMBOLIC in operator.attributes[i].flags}
    if len(symbolic) == len(unknown):
        return [each[0] for each in choices]
    as_numbers = functools.partial(jax.tree.map, lambda item: 1 if _is_unknown(item) else item)
    tried = [as_numbers(each[:1]) if i in symbolic else each for i, each in enumerate(choices)]
    accepted = values.first_accepted(operator, tried)
    return [choices[i][0] if i in symbolic else each for i, each in enumerate(accepted)]


def _as_array(operator: Operator, port: Port, value: Any) -> Any:
    """Plain numbers stay in NumPy, with all their digits, until their dtype is chosen."""
    if value is None or isinstance(value, jax.Array):
        return value
    if not arrays.is_literal(value):
        return jnp.asarray(arrays.as_array(operator, port, value))
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value)):
        return jnp.asarray(value)
    return arrays.as_array(operator, port, value)


def _is_untyped(port: Port, value: Any, array: Any) -> bool:
    """A number that has passed through jit is weakly typed. Its value is unknown, so it converts
    only where any value would do."""
    if not isinstance(array, jax.Array):
        return arrays.is_literal(value)
    leaves = jax.tree.leaves(value)
    weak = all(getattr(leaf, "weak_type", type(leaf) in (int, float)) for leaf in leaves)
    return weak and all("float" in dtype for dtype in port.dtypes)


def _inputs(operator: Operator, given: tuple[Any, ...]) -> list[Any]:
    found = [_as_array(operator, port, x) for port, x in zip(operator.inputs, given, strict=True)]
    untyped = list(map(_is_untyped, operator.inputs, given, found))
    fitted = arrays.with_fitting_dtypes(operator, found, untyped, jax.dtypes.canonicalize_dtype)
    return [None if x is None else jnp.asarray(x) for x in fitted]


def outputs(file: LibraryFile, operator: Operator, *args: Any) -> list[Any]:
    given, attributes = operator.complete(args)
    inputs = _inputs(operator, given)
    choices, numbers = [], {}
    for i, (attribute, value) in enumerate(zip(operator.attributes, attributes, strict=True)):
        many = isinstance(value, list | tuple)
        if any(map(_is_unknown, value if many else [value])):
            numbers[i] = (
                jnp.stack([jnp.asarray(item) for item in value]) if many else jnp.asarray(value)
            )
            choices.append(_placeholders(operator, attribute, value))
        else:
            choices.append([_setting(attribute, value)])
    settings = _choose(operator, choices, numbers)
    present = tuple(x is not None for x in inputs)
    plan = Plan(operator, target_of(file), present, tuple(settings), tuple(numbers))
    operands = [*(x for x in inputs if x is not None), *numbers.values()]
    if not all(map(_is_plain, operator.attributes, settings)):
        plan.results(operands)  # refuses here what jit could not hash, or would take for another
    backward, tangent = file.backward_of(operator), file.tangent_of(operator)
    if backward and tangent and (second := file.backward_of(tangent)):
        return _compiled_twice(plan, second_order.Derivatives(backward, tangent, second), *operands)
    return _compiled(plan, backward, *operands)


def _is_plain(attribute: Attribute, value: Any) -> bool:
    kinds = {Kind.STRING: str, Kind.BOOL: bool, Kind.FLOAT: float, Kind.FLOATS: float}
    items = value if isinstance(value, tuple) else [] if value is None else [value]
    return all(type(item) is kinds.get(attribute.kind, int) for item in items)


def _generate(file: LibraryFile, operator: Operator) -> Callable[..., Any]:
    visible = signatures.visible_outputs(operator)
    body = [
        f"_results = _outputs({', '.join(argument.name for argument in operator.arguments)})",
        f"return {', '.join(f'_results[{i}]' for i in visible)}",
    ]
    scope = {"_outputs": functools.partial(outputs, file, operator)}
    return functions.define(file, operator, "jax", signatures.JAX, body, scope)


@functools.cache
def typed_functions(file: LibraryFile) -> dict[str, Callable[..., Any]]:
    target_of(file)
    return {operator.name: _generate(file, operator) for operator in file.forward_operators}
