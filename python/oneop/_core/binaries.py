"""Looks into a library's file before any loader does: ELF, Windows' PE, or Apple's Mach-O."""

import struct
from pathlib import Path
from typing import NamedTuple

from oneop._errors import LibraryError

_ELF_MACHINES = {0x3E: "x86_64", 0xB7: "aarch64"}
_PE_MACHINES = {0x8664: "x86_64", 0xAA64: "arm64"}
_MACH_O_MACHINES = {0x01000007: "x86_64", 0x0100000C: "arm64"}
_MACH_O_SEGMENT = 0x19


class Header(NamedTuple):
    platform: str
    size: int  # the least that the whole file has
    # The bytes that tell one build from another, and that the loader maps unchanged.
    stamps: tuple[slice, ...] = ()


class Binary(NamedTuple):
    """A whole oneop library, as it was when it was read."""

    path: Path
    content: bytes
    header: Header

    def digest(self) -> str:
        import hashlib  # slow to import

        return hashlib.sha256(self.content).hexdigest()


def _elf(content: bytes) -> Header:
    (machine,) = struct.unpack_from("<H", content, 0x12)
    (sections,) = struct.unpack_from("<Q", content, 0x28)  # their headers come last
    size, count = struct.unpack_from("<HH", content, 0x3A)
    return Header(f"linux-{_ELF_MACHINES.get(machine, 'other')}", sections + size * count)


def _pe(content: bytes) -> Header:
    (start,) = struct.unpack_from("<I", content, 0x3C)
    machine, count, optional = struct.unpack_from("<4xHH12xH", content, start)
    sections = slice(start + 24 + optional, start + 24 + optional + 40 * count)
    ends = [
        sum(struct.unpack_from("<16xII", content, sections.start + 40 * i)) for i in range(count)
    ]
    with_time_stamp = slice(start, start + 24)
    name = f"windows-{_PE_MACHINES.get(machine, 'other')}"
    return Header(name, max(ends, default=0), (with_time_stamp, sections))


def _mach_o(content: bytes) -> Header:
    machine, count = struct.unpack_from("<4xI8xI", content)
    position, size = 32, 0
    for _ in range(min(count, len(content) // 8)):
        kind, length = struct.unpack_from("<II", content, position)
        if kind == _MACH_O_SEGMENT:
            size = max(size, sum(struct.unpack_from("<40xQQ", content, position)))
        position += length
    with_uuid = slice(32, position)
    return Header(f"macos-{_MACH_O_MACHINES.get(machine, 'other')}", size, (with_uuid,))


_READERS = {b"\x7fELF\x02": _elf, b"MZ": _pe, b"\xcf\xfa\xed\xfe": _mach_o}


def read_library(path: Path) -> Binary:
    """Refuses a file that is not a whole oneop library."""
    try:
        content = path.read_bytes()
    except OSError as problem:
        raise LibraryError(f"{path}: {problem.strerror}") from None
    read = next((read for magic, read in _READERS.items() if content.startswith(magic)), None)
    if read is None:
        raise LibraryError(f"{path}: not a shared library")
    try:
        header = read(content)
    except struct.error:
        header = None
    if header is None or header.size > len(content):  # a loader would crash on it
        raise LibraryError(f"{path}: the file is truncated")
    # Loading runs a library's constructors, so leave a stranger's unopened.
    if b"oneop_table\0" not in content:
        if b"oneop_library\0" in content:
            raise LibraryError(f"{path}: oneop 0.1 built this: rebuild it with `oneop build`")
        raise LibraryError(f"{path}: not a oneop library")
    return Binary(path, content, header)
