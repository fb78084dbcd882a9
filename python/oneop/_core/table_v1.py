"""Presents a library with version 1 of the table as one with version 2."""

import ctypes
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint32, c_void_p
from typing import Any

from oneop._core import abi
from oneop._core.abi import Wiring


class Port(ctypes.Structure):
    _fields_ = abi.PORT_FIELDS


class Attribute(ctypes.Structure):
    _fields_ = abi.ATTRIBUTE_FIELDS


class Operator(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("onnx_type", c_char_p),
        ("doc", c_char_p),
        ("backward_of", c_char_p),
        ("devices", c_uint32),
        ("nondeterministic", c_uint32),
        ("input_count", c_int32),
        ("output_count", c_int32),
        ("attribute_count", c_int32),
        ("inputs", POINTER(Port)),
        ("outputs", POINTER(Port)),
        ("attributes", POINTER(Attribute)),
        ("definition", c_void_p),
    )


def _function(*middle: type) -> type:
    return ctypes.CFUNCTYPE(c_int32, c_void_p, POINTER(abi.Value), *middle, POINTER(abi.Error))


_UNWIRED = {"wired_to": -1}
_TENSORS = (POINTER(abi.Tensor), POINTER(abi.Tensor), POINTER(abi.Context))


class Library(ctypes.Structure):
    _fields_ = (
        *abi.LIBRARY_FIELDS,
        ("operator_count", c_int32),
        ("operators", POINTER(POINTER(Operator))),
        ("check", _function()),
        ("infer", _function(POINTER(abi.Shape), POINTER(abi.Shape))),
        ("workspace", _function(*_TENSORS, POINTER(c_int64))),
        ("run", _function(*_TENSORS)),
    )


def _upgraded(kind: Any, old: Any, **changed: Any) -> Any:
    kept = {name: getattr(old, name) for name, _ in old._fields_}
    return kind(ctypes.sizeof(kind), **(kept | changed))


def _pointers(kind: Any, items: Sequence[Any]) -> Any:
    return (POINTER(kind) * len(items))(*map(ctypes.pointer, items))


def _members(operator: Operator, group: str) -> list[Any]:
    return [getattr(operator, f"{group}s")[i] for i in range(getattr(operator, f"{group}_count"))]


def _wires(forward: Operator) -> dict[str, dict[bytes, dict[str, int]]]:
    """Version 1 leaves a backward operator's wiring to be found from names."""

    def named(wiring: Wiring, group: str, prefix: bytes = b"") -> dict[bytes, dict[str, int]]:
        members = enumerate(_members(forward, group))
        return {prefix + item.name: {"wiring": wiring, "wired_to": i} for i, item in members}

    return {
        "input": named(Wiring.OUTPUT_GRADIENT, "output", b"grad_")
        | named(Wiring.FORWARD_OUTPUT, "output")
        | named(Wiring.FORWARD_INPUT, "input"),
        "output": named(Wiring.INPUT_GRADIENT, "input", b"grad_"),
        "attribute": named(Wiring.FORWARD_ATTRIBUTE, "attribute"),
    }


def _signature(old: Operator, operators: Sequence[Operator]) -> abi.Signature:
    forward = next((other for other in operators if other.name == old.backward_of), None)
    wires = _wires(forward) if forward else {}
    groups = {}
    for group in ("input", "output", "attribute"):
        kind = abi.AttributeInfo if group == "attribute" else abi.PortInfo
        first = old.input_count if group == "attribute" else 0
        members = [
            _upgraded(kind, item, position=i, **wires.get(group, {}).get(item.name, _UNWIRED))
            for i, item in enumerate(_members(old, group), first)
        ]
        groups[f"{group}s"] = _pointers(kind, members)
    # In a build without CUDA, there is no telling which operators have a kernel for it.
    has_cuda = any(other.devices > 1 for other in operators)
    source = old.devices if has_cuda else 3
    return _upgraded(
        abi.Signature, old, source_devices=source, definition=ctypes.addressof(old), **groups
    )


def adapt(handle: ctypes.CDLL) -> abi.Table:
    handle.oneop_library.restype = POINTER(Library)
    old = handle.oneop_library()[0]

    def function(name: str) -> Any:
        def forward(pointer: Any) -> int:
            call, size = pointer[0], c_int64()
            tensors = (call.inputs, call.outputs, call.context)
            middle = {
                "check": (),
                "infer": (call.input_shapes, call.output_shapes),
                "workspace": (*tensors, size),
                "run": tensors,
            }[name]
            status = getattr(old, name)(call.op[0].definition, call.attributes, *middle, call.error)
            call.workspace_bytes = size.value
            return status

        return abi.Function(forward)

    operators = [old.operators[i][0] for i in range(old.operator_count)]
    signatures = _pointers(abi.Signature, [_signature(each, operators) for each in operators])
    functions = {name: function(name) for name in ("check", "infer", "workspace", "run")}
    return _upgraded(abi.Table, old, operators=signatures, **functions)
