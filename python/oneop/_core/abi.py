"""include/oneop/table.h, and the values in c_api.h, as ctypes declares them."""

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from enum import IntEnum, IntFlag

TABLE_VERSION = 2
MAX_RANK = 8
MAX_TENSORS = 16
ABSENT = -1
INVALID_ARGUMENT = 1
DEVICES = ("cpu", "cuda")
AUTOCAST = ("keep", "lower", "float32")

# By ONNX's number, with PyTorch's and NumPy's names. A refusal names even those that no operator
# takes. Each table that is opened adds its own.
DTYPES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
    14: "complex64",
    15: "complex128",
    16: "bfloat16",
    17: "float8_e4m3fn",
    19: "float8_e5m2",
}
DTYPE_NUMBERS = {name: number for number, name in DTYPES.items()}

Kind = IntEnum("Kind", "NONE INT FLOAT BOOL STRING INTS FLOATS OTHER", start=0)
Flag = IntFlag(
    "Flag", "OPTIONAL CONTIGUOUS SHAPE_ONLY AUXILIARY FILLED REQUIRED SYMBOLIC MUTATED WIDENED"
)
Wiring = IntEnum(
    "Wiring",
    "UNWIRED FORWARD_INPUT FORWARD_OUTPUT OUTPUT_GRADIENT INPUT_GRADIENT FORWARD_ATTRIBUTE "
    "INPUT_TANGENT",
    start=0,
)
Operation = IntEnum(
    "Operation",
    "ADD SUBTRACT MULTIPLY FLOOR_DIVIDE CEIL_DIVIDE MIN MAX BROADCAST EQUAL AT_MOST",
    start=0,
)


class Error(ctypes.Structure):
    _fields_ = (("message", ctypes.c_char * 1024),)


class Extent(ctypes.Structure):
    _fields_ = (("value", c_int64), ("algebra", c_void_p))


Apply = ctypes.CFUNCTYPE(
    c_int32, c_void_p, c_int32, POINTER(Extent), POINTER(Extent), c_char_p, POINTER(Extent)
)


class Algebra(ctypes.Structure):
    _fields_ = (("apply", Apply),)


class Shape(ctypes.Structure):
    _fields_ = (
        ("dtype", c_int32),
        ("rank", c_int32),
        ("extents", Extent * MAX_RANK),
        ("follows", c_int32),
        ("channel_axis", c_int32),
    )


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("shape", c_int64 * MAX_RANK),
        ("strides", c_int64 * MAX_RANK),
    )


class Value(ctypes.Structure):
    _fields_ = (
        ("kind", c_int32),
        ("count", c_int64),
        ("ints", POINTER(Extent)),
        ("floats", POINTER(ctypes.c_float)),
        ("text", c_char_p),
    )


class Context(ctypes.Structure):
    _fields_ = (
        ("device", c_int32),
        ("device_index", c_int32),
        ("deterministic", c_int32),
        ("stream", c_void_p),
        ("workspace", c_void_p),
        ("pool", c_void_p),
        ("parallel_for", c_void_p),
    )


class DtypeInfo(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("number", c_int32), ("name", c_char_p))


_PLACE_FIELDS = (("wiring", c_int32), ("wired_to", c_int32), ("position", c_int32))


class PortInfo(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("variable", c_char_p),
        ("dtypes", c_uint32),
        ("flags", c_uint32),
        ("autocast", c_int32),
        ("typed_by", c_int32),
        ("fill", ctypes.c_double),
        *_PLACE_FIELDS,
        ("batch_axes", c_char_p),
        ("counted_by", c_int32),
    )


class AttributeInfo(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("kind", c_int32),
        ("flags", c_uint32),
        ("length", c_int64),
        ("choices", POINTER(c_char_p)),
        ("fallback", Value),
        *_PLACE_FIELDS,
    )


class Signature(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("onnx_type", c_char_p),
        ("doc", c_char_p),
        ("backward_of", c_char_p),
        ("devices", c_uint32),
        ("source_devices", c_uint32),
        ("nondeterministic", c_uint32),
        ("input_count", c_int32),
        ("output_count", c_int32),
        ("attribute_count", c_int32),
        ("inputs", POINTER(POINTER(PortInfo))),
        ("outputs", POINTER(POINTER(PortInfo))),
        ("attributes", POINTER(POINTER(AttributeInfo))),
        ("definition", c_void_p),
        ("onnx_alias", c_char_p),
        ("tangent_of", c_char_p),
        ("capturable", c_int32),
    )


class Call(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("op", POINTER(Signature)),
        ("attribute_count", c_int32),
        ("input_count", c_int32),
        ("output_count", c_int32),
        ("attributes", POINTER(Value)),
        ("input_shapes", POINTER(Shape)),
        ("output_shapes", POINTER(Shape)),
        ("inputs", POINTER(Tensor)),
        ("outputs", POINTER(Tensor)),
        ("context", Context),
        ("workspace_bytes", c_int64),
        ("error", POINTER(Error)),
    )


Function = ctypes.CFUNCTYPE(c_int32, POINTER(Call))


class Table(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("table_version", c_int32),
        ("version", c_int32),
        ("name", c_char_p),
        ("toolkit_version", c_char_p),
        ("instruction_set", c_char_p),
        ("error", c_char_p),
        ("references", POINTER(c_char_p)),
        ("dtype_count", c_int32),
        ("operator_count", c_int32),
        ("dtypes", POINTER(POINTER(DtypeInfo))),
        ("operators", POINTER(POINTER(Signature))),
        ("check", Function),
        ("infer", Function),
        ("workspace", Function),
        ("run", Function),
        ("download", Function),
    )
