"""Writes the few lines of Python that repeat a failed call."""

import ctypes
import pickle
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from oneop._check import values
from oneop._check.cases import Case
from oneop._core import cache

_MOST_NUMBERS = 64  # any more go into a file
_DIGITS = {torch.float32: 9, torch.float16: 5, torch.bfloat16: 4}  # that tell any two values apart


class _Stored(NamedTuple):
    """A tensor, in a form that is quick to pickle."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    memory: bytes

    def restore(self) -> Tensor:
        storage = torch.UntypedStorage.from_buffer(self.memory, dtype=torch.uint8)
        tensor = torch.empty(0, dtype=getattr(torch, self.dtype))
        return tensor.set_(storage, self.offset, self.shape, self.strides)


def _store(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    storage, dtype = value.untyped_storage(), str(value.dtype).removeprefix("torch.")
    memory = ctypes.string_at(storage.data_ptr(), storage.nbytes())
    return _Stored(dtype, tuple(value.shape), value.stride(), int(value.storage_offset()), memory)


def _restore(value: Any) -> Any:
    return value.restore() if isinstance(value, _Stored) else value


class Record(NamedTuple):
    """A case, for the process that outlives a crash."""

    words: str
    operator: str
    arguments: dict[str, Any]
    values: str
    wanted: list[str]
    upstream: list[Any]

    @classmethod
    def of(cls, case: Case) -> "Record":
        return cls(
            str(case),
            case.operator.name,
            {name: _store(value) for name, value in case.arguments.items()},
            case.values.name,
            [case.operator.inputs[i].name for i in case.wanted],
            list(map(_store, case.upstream)),
        )


def _numbers(items: Any, dtype: torch.dtype) -> str:
    if isinstance(items, list):
        return f"[{', '.join(_numbers(item, dtype) for item in items)}]"
    return repr(float(f"{items:.{_DIGITS[dtype]}g}") if dtype in _DIGITS else items)


def _literal(value: Any) -> str:
    if not isinstance(value, Tensor):
        return repr(value)
    dtype = value.dtype
    if value.numel() == 0:
        return f"torch.empty({list(value.shape)}, dtype={dtype})"
    if value.is_contiguous() and value.untyped_storage().nbytes() == value.nbytes:
        return f"torch.tensor({_numbers(value.tolist(), dtype)}, dtype={dtype})"
    whole = value.new_empty(0).set_(value.untyped_storage())
    layout = f"{list(value.shape)}, {list(value.stride())}, {value.storage_offset()}"
    return f"{_literal(whole)}.as_strided({layout})"


def _is_short(items: Iterable[Any]) -> bool:
    tensors = (item for item in items if isinstance(item, Tensor))
    return sum(x.untyped_storage().nbytes() // x.itemsize for x in tensors) <= _MOST_NUMBERS


def _saved(record: Record, content: object) -> str:
    """In an entry of the cache, which is pruned as the builds' entries are."""
    entry = cache.entry(f"failed_{record.operator}", pickle.dumps(record))
    with cache.locked(entry):
        torch.save(content, entry / "call.pt")
    return str(entry / "call.pt")


def write(record: Record, origin: str | None, column: str) -> str:
    """`origin` is the folder or the file that was checked, or None for the built-in library."""
    arguments = {name: _restore(value) for name, value in record.arguments.items()}
    upstream = list(map(_restore, record.upstream))
    lines = ["import torch, oneop.testing"]
    if _is_short([*arguments.values(), *upstream]):
        entries = [f"    {name!r}: {_literal(value)}," for name, value in arguments.items()]
        body = ["arguments = {", *entries, "}"]
        body += [f"upstream = [{', '.join(map(_literal, upstream))}]"] * bool(record.wanted)
        if any(word in line for line in body for word in ("inf", "nan")):
            lines.append("from math import inf, nan")
        lines += body
    elif record.wanted:
        lines.append(f"arguments, upstream = torch.load({_saved(record, (arguments, upstream))!r})")
    else:
        lines.append(f"arguments = torch.load({_saved(record, arguments)!r})")
    library = "oneop.ops" if origin is None else f"oneop.load({origin!r})"
    words = [f"{library}.{record.operator}", "arguments", repr(column)]
    if record.values != values.ORDINARY.name:
        words.append(f"values={record.values!r}")
    if record.wanted:
        words += [f"wanted={record.wanted!r}", "upstream=upstream"]
    return "\n".join([*lines, f"oneop.testing.check_call({', '.join(words)})"])
