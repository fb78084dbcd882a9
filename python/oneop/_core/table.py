"""A library's signatures as Python objects, and its shape rules as a Python function."""

import ctypes
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from oneop._core import abi
from oneop._core.abi import Flag, Kind, Wiring
from oneop._errors import ArgumentError

# Applies an operation to two extents, at least one symbolic. The string is the error to raise if a
# requirement fails.
Algebra = Callable[[abi.Operation, Any, Any, str], Any]


@dataclass(frozen=True)
class Port:
    """An input or output."""

    name: str
    variable: str
    dtypes: tuple[str, ...]
    flags: Flag
    autocast: str
    wiring: Wiring  # what it is to the forward operator, if it belongs to a backward one
    wired_to: int
    position: int  # of an input, among the arguments
    batch_axes: str  # as table.h spells them
    counted_by: int = -1  # the output that says how much of its first axis is in use

    @property
    def floating(self) -> bool:
        return any("float" in dtype for dtype in self.dtypes)


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: Kind
    flags: Flag
    length: int | None
    choices: tuple[str, ...]
    default: Any
    wired_to: int  # the forward operator's attribute, or -1
    position: int  # among the arguments


class Described(NamedTuple):
    """A tensor without its data. An extent is an int or a host's symbol."""

    dtype: str
    shape: Sequence[Any]
    follows: int = -1
    channel_axis: int = -1


def strings(array: Any) -> tuple[str, ...]:
    """Reads an array of C strings that ends with null."""
    items = (array[i] for i in itertools.count())
    return tuple(
        item.decode() for item in itertools.takewhile(lambda item: item is not None, items)
    )


def _shortest(number: float) -> float:
    """The float with the fewest digits that rounds to the same float32."""
    candidates = (float(f"{number:.{digits}g}") for digits in range(1, 10))
    return next(
        (candidate for candidate in candidates if ctypes.c_float(candidate).value == number), number
    )


def _read_value(raw: abi.Value) -> Any:
    if raw.kind in (Kind.NONE, Kind.STRING):
        return raw.text.decode() if raw.kind == Kind.STRING else None
    if raw.kind in (Kind.FLOAT, Kind.FLOATS):
        items = [_shortest(raw.floats[i]) for i in range(raw.count)]
    else:
        items = [raw.ints[i].value for i in range(raw.count)]
    if raw.kind in (Kind.INTS, Kind.FLOATS):
        return items
    return bool(items[0]) if raw.kind == Kind.BOOL else items[0]


def _devices(mask: int) -> tuple[str, ...]:
    return tuple(name for bit, name in enumerate(abi.DEVICES) if mask >> bit & 1)


def _read_port(raw: abi.PortInfo) -> Port:
    dtypes = tuple(name for number, name in abi.DTYPES.items() if raw.dtypes >> number & 1)
    policy = abi.AUTOCAST[raw.autocast]
    return Port(
        raw.name.decode(),
        raw.variable.decode(),
        dtypes,
        Flag(raw.flags),
        policy,
        Wiring(raw.wiring),
        raw.wired_to,
        raw.position,
        raw.batch_axes.decode(),
        raw.counted_by if raw.size > abi.PortInfo.counted_by.offset else -1,
    )


def _read_attribute(raw: abi.AttributeInfo) -> Attribute:
    return Attribute(
        raw.name.decode(),
        Kind(raw.kind),
        Flag(raw.flags),
        None if raw.length < 0 else raw.length,
        strings(raw.choices),
        _read_value(raw.fallback),
        raw.wired_to,
        raw.position,
    )


class _Symbols:
    """Lends a host's symbols to the library for one call."""

    def __init__(self, algebra: Algebra | None) -> None:
        self.algebra = algebra
        self.symbols: list[Any] = []
        self.failure: BaseException | None = None
        self.raw = abi.Algebra(abi.Apply(self._apply))

    def wrap(self, extent: Any) -> abi.Extent:
        if isinstance(extent, int):
            return abi.Extent(extent, None)
        self.symbols.append(extent)
        return abi.Extent(len(self.symbols) - 1, ctypes.addressof(self.raw))

    def unwrap(self, raw: abi.Extent) -> Any:
        return self.symbols[raw.value] if raw.algebra else raw.value

    def _apply(self, _: int, operation: int, a: Any, b: Any, violation: bytes, result: Any) -> int:
        try:
            assert self.algebra is not None
            operands = self.unwrap(a[0]), self.unwrap(b[0])
            result[0] = self.wrap(
                self.algebra(abi.Operation(operation), *operands, violation.decode())
            )
        except BaseException as failure:  # nothing may unwind through C
            self.failure = failure
            return 1
        return 0


def _is_number(item: Any, attribute: Attribute, symbols: _Symbols) -> bool:
    """An int must fit in 64 bits. Where there is an algebra, an extent may be any symbol."""
    if isinstance(item, int):
        return -(2**63) <= item < 2**63
    if isinstance(item, str | list | tuple | dict) or getattr(item, "ndim", None):
        return False
    is_symbol = symbols.algebra is not None and Flag.SYMBOLIC in attribute.flags
    return is_symbol or hasattr(item, "__float__")


def _write_value(attribute: Attribute, value: Any, symbols: _Symbols) -> abi.Value:
    """Writes the value as what it is, unless it converts, and leaves refusal to the library."""
    if value is None:
        return abi.Value()
    if isinstance(value, str):
        letters = value.encode(errors="replace")
        return abi.Value(Kind.STRING, len(letters), text=letters)
    many = isinstance(value, list | tuple)
    items = list(value) if many else [value]
    if not all(_is_number(item, attribute, symbols) for item in items):
        return abi.Value(Kind.OTHER)
    if attribute.kind in (Kind.FLOAT, Kind.FLOATS) or any(
        isinstance(item, float) for item in items
    ):
        floats = (ctypes.c_float * len(items))(*map(float, items))
        return abi.Value(Kind.FLOATS if many else Kind.FLOAT, len(items), floats=floats)
    wrapped = (
        symbols.wrap(item if Flag.SYMBOLIC in attribute.flags else int(item)) for item in items
    )
    ints = (abi.Extent * len(items))(*wrapped)
    return abi.Value(Kind.INTS if many else Kind.INT, len(items), ints=ints)


def _row_major(described: Described | None) -> abi.Tensor:
    """With no data."""
    if described is None:
        return abi.Tensor(rank=abi.ABSENT)
    shape = tuple(described.shape)
    strides = tuple(math.prod(max(n, 1) for n in shape[i + 1 :]) for i in range(len(shape)))
    return abi.Tensor(None, abi.DTYPE_NUMBERS[described.dtype], len(shape), shape, strides)


@dataclass(eq=False)
class Operator:
    """One operator's signature. Methods take attributes as a sequence, in declared order."""

    library: str
    name: str
    onnx_type: str
    onnx_alias: str  # another that stored files may have, or ""
    doc: str
    backward_of: str | None
    tangent_of: str | None
    devices: tuple[str, ...]
    source_devices: tuple[str, ...]  # with those that this build left out
    nondeterministic: tuple[str, ...]  # the devices whose kernel is
    capturable: bool  # in a CUDA graph
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    attributes: tuple[Attribute, ...]
    table: abi.Table = field(repr=False)
    raw: abi.Signature = field(repr=False)

    @classmethod
    def read(cls, table: abi.Table, index: int) -> "Operator":
        raw = table.operators[index][0]
        tangent_of = raw.tangent_of if raw.size > abi.Signature.tangent_of.offset else None
        return cls(
            table.name.decode(),
            raw.name.decode(),
            raw.onnx_type.decode(),
            raw.onnx_alias.decode() if raw.size > abi.Signature.onnx_alias.offset else "",
            raw.doc.decode(errors="replace"),
            raw.backward_of and raw.backward_of.decode(),
            tangent_of and tangent_of.decode(),
            _devices(raw.devices),
            _devices(raw.source_devices),
            _devices(raw.nondeterministic),
            raw.size > abi.Signature.capturable.offset and raw.capturable != 0,
            tuple(_read_port(raw.inputs[i][0]) for i in range(raw.input_count)),
            tuple(_read_port(raw.outputs[i][0]) for i in range(raw.output_count)),
            tuple(_read_attribute(raw.attributes[i][0]) for i in range(raw.attribute_count)),
            table,
            raw,
        )

    @property
    def is_derivative(self) -> bool:
        """Hosts call such an operator to differentiate another. Users have no need to."""
        return self.backward_of is not None or self.tangent_of is not None

    @property
    def qualified_name(self) -> str:
        return f"{self.library}::{self.name}"

    @functools.cached_property
    def arguments(self) -> tuple[Port | Attribute, ...]:
        """In a function's order: inputs, attributes, and then what later releases appended."""
        return tuple(self.arrange(self.inputs, self.attributes))

    @functools.cached_property
    def _declared_order(self) -> list[int] | None:
        """Where each of a function's arguments is among the inputs and then the attributes. None if
        each is in its own place."""
        positions = [port.position for port in self.inputs]
        positions += [attribute.position for attribute in self.attributes]
        order = sorted(range(len(positions)), key=positions.__getitem__)
        return None if order == sorted(order) else order

    @functools.cached_property
    def mutated(self) -> tuple[int, ...]:
        """The inputs that it changes in place. Their new values are its last outputs."""
        return tuple(i for i, port in enumerate(self.inputs) if Flag.MUTATED in port.flags)

    @property
    def result_count(self) -> int:
        """How many outputs a host with mutation allocates."""
        return len(self.outputs) - len(self.mutated)

    @functools.cached_property
    def _defaults(self) -> tuple[Any, ...]:
        return tuple(getattr(argument, "default", None) for argument in self.arguments)

    def complete(self, args: Sequence[Any]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """Splits positional arguments into inputs and attributes, adding trailing defaults."""
        args = (*args, *self._defaults[len(args) :])
        return (
            tuple([args[port.position] for port in self.inputs]),
            tuple([args[attribute.position] for attribute in self.attributes]),
        )

    def arrange(self, inputs: Sequence[Any], attributes: Sequence[Any]) -> list[Any]:
        """Joins them into positional arguments again."""
        declared, order = [*inputs, *attributes], self._declared_order
        return declared if order is None else [declared[i] for i in order]

    def call(
        self,
        function: str,
        attributes: Sequence[Any],
        symbols: _Symbols | None = None,
        **fields: Any,
    ) -> abi.Call:
        """Calls one of the table's functions with these fields of a call, and raises its error."""
        symbols = symbols or _Symbols(None)
        pairs = zip(self.attributes, attributes, strict=True)
        values = [_write_value(attribute, value, symbols) for attribute, value in pairs]
        error = abi.Error()
        call = abi.Call(
            ctypes.sizeof(abi.Call),
            ctypes.pointer(self.raw),
            len(values),
            len(self.inputs),
            len(self.outputs),
            (abi.Value * len(values))(*values),
            error=ctypes.pointer(error),
            **fields,
        )
        status = getattr(self.table, function)(call)
        if symbols.failure is not None:
            raise symbols.failure
        if status != 0:
            kind = ArgumentError if status == abi.INVALID_ARGUMENT else RuntimeError
            raise kind(error.message.decode(errors="replace"))
        return call

    def infer(
        self,
        inputs: Sequence[Described | None],
        attributes: Sequence[Any],
        algebra: Algebra | None = None,
    ) -> list[Described]:
        """Checks the arguments and describes the outputs."""
        symbols = _Symbols(algebra)
        given = (abi.Shape * len(self.inputs))()
        for raw, described in zip(given, inputs, strict=True):
            raw.rank = abi.ABSENT if described is None else len(described.shape)
            if described is not None:
                raw.dtype = abi.DTYPE_NUMBERS.get(described.dtype, 0)
                for axis, extent in enumerate(described.shape[: abi.MAX_RANK]):
                    raw.extents[axis] = symbols.wrap(extent)
        found = (abi.Shape * len(self.outputs))()
        self.call("infer", attributes, symbols, input_shapes=given, output_shapes=found)
        return [
            Described(
                abi.DTYPES[raw.dtype],
                [symbols.unwrap(extent) for extent in raw.extents[: raw.rank]],
                raw.follows,
                raw.channel_axis,
            )
            for raw in found
        ]

    def workspace(
        self, inputs: Sequence[Described | None], attributes: Sequence[Any], device: str
    ) -> int:
        """The bytes of scratch memory for a call on row-major tensors."""
        outputs = self.infer(inputs, attributes)
        fields: dict[str, Any] = {
            "inputs": (abi.Tensor * len(inputs))(*map(_row_major, inputs)),
            "outputs": (abi.Tensor * len(outputs))(*map(_row_major, outputs)),
            "context": abi.Context(abi.DEVICES.index(device), -1),
        }
        return self.call("workspace", attributes, **fields).workspace_bytes
