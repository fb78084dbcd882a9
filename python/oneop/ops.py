"""The built-in operators, as typed functions. ops.pyi has their signatures."""

from oneop import _library

_library.publish(_library._builtin_library(), __name__)
