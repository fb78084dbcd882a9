"""Opens a shared library. This is all that the Python package knows of ELF."""

import ctypes
import struct
from pathlib import Path

from oneop._errors import LibraryError


def open_library(path: Path) -> ctypes.CDLL:
    try:
        content = path.read_bytes()
    except OSError as problem:
        raise LibraryError(f"{path}: {problem.strerror}") from None
    if content[:5] != b"\x7fELF\x02" or len(content) < 64:
        raise LibraryError(f"{path}: not a shared library")
    # The loader would crash on a truncated file. The section headers come last.
    (start,) = struct.unpack_from("<Q", content, 0x28)
    size, count = struct.unpack_from("<HH", content, 0x3A)
    if start + size * count > len(content):
        raise LibraryError(f"{path}: the file is truncated")
    # Loading runs a library's constructors, so leave a stranger's unopened.
    if b"oneop_library\0" not in content:
        raise LibraryError(f"{path}: not a oneop library")
    try:
        return ctypes.CDLL(str(path))
    except OSError as problem:
        raise LibraryError(str(problem)) from None
