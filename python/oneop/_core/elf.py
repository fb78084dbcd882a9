"""Opens a shared library. This is all that the Python package knows of ELF."""

import ctypes
import os
import struct
from pathlib import Path

from oneop._errors import LibraryError


def read_library(path: Path) -> bytes:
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
    if b"oneop_table\0" not in content:
        if b"oneop_library\0" in content:
            raise LibraryError(f"{path}: oneop 0.1 built this: rebuild it with `oneop build`")
        raise LibraryError(f"{path}: not a oneop library")
    return content


def _holds_an_older_file(name: str) -> bool:
    """Whether the loader would answer this name with a file that has since been replaced."""
    try:
        entry = ctypes.CDLL(name, os.RTLD_NOLOAD).oneop_table
    except (OSError, AttributeError):
        return False
    address = ctypes.cast(entry, ctypes.c_void_p).value or 0
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        start, end = (int(number, 16) for number in line.split()[0].split(b"-"))
        if start <= address < end:
            moved = not line.endswith(os.fsencode(Path(name).resolve()))  # or deleted
            return moved and int(line.split()[4]) != Path(name).stat().st_ino
    return False


def open_library(path: Path) -> tuple[ctypes.CDLL, str]:
    """Also gives the spelling of the path by which the loader knows this very file."""
    folder = str(path.parent)
    while _holds_an_older_file(f"{folder}/{path.name}"):
        folder += "/."
    try:
        return ctypes.CDLL(f"{folder}/{path.name}"), f"{folder}/{path.name}"
    except OSError as problem:
        raise LibraryError(str(problem)) from None
