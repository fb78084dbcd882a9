"""The built-in operators, as functions on NumPy's arrays. numpy.pyi has their signatures."""

from oneop import _library
from oneop._hosts.numpy.threads import get_num_threads, set_num_threads  # noqa: F401

_library.publish(_library._builtin_library("numpy"), __name__)
