"""How many threads a NumPy function uses."""

import ctypes
import os

from oneop._core import system

_MOST_BY_DEFAULT = 8  # an image's work is too short to repay more


def _default() -> int:
    given = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if given.isdecimal() and int(given) > 0:
        return min(int(given), 1024)
    return min(system.usable_cores(), _MOST_BY_DEFAULT)


COUNT = ctypes.c_int32(_default())  # every library reads this, on each call


def get_num_threads() -> int:
    """The most threads that one call uses, counting the caller's."""
    return COUNT.value


def set_num_threads(count: int) -> None:
    """Sets that number, for every library. OMP_NUM_THREADS gives the first value."""
    if not isinstance(count, int) or not 1 <= count <= 1024:
        raise ValueError(f"set_num_threads: expected an int from 1 to 1024, got {count!r}")
    COUNT.value = count
