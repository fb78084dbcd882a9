"""A library file and its table. Opening one needs no runtime."""

import ctypes
import functools
import os
from pathlib import Path

from oneop._core import abi, system
from oneop._core.binaries import Binary, read_library
from oneop._core.platforms import library_suffix
from oneop._core.table import Operator, strings
from oneop._errors import LibraryError

PACKAGE = Path(__file__).resolve().parents[1]
HOSTS_ARCHIVE = "liboneop_hosts.a"


def library_name(name: str, platform: str = system.PLATFORM) -> str:
    return f"lib{name}{library_suffix(platform)}"


def toolkit_contents(*patterns: str) -> list[bytes]:
    """Of the installed files that match, for the name of a cache entry that is built from them."""
    return [path.read_bytes() for pattern in patterns for path in sorted(PACKAGE.glob(pattern))]


def _lasting_copy(binary: Binary) -> Path:
    from oneop._core import cache  # slow to import

    copy = cache.entry("reloaded", binary.digest()) / binary.path.name
    with cache.locked(copy.parent):
        if not copy.exists():
            cache.place(binary.path, copy)
    return copy


def _open(binary: Binary) -> tuple[ctypes.CDLL, str]:
    platform = binary.header.platform
    if platform != system.PLATFORM and not platform.endswith("other"):
        raise LibraryError(
            f"{binary.path}: it was built for {platform}, and this is {system.PLATFORM}"
        )
    return system.open_library(binary, _lasting_copy)


def _read_table(path: Path, handle: ctypes.CDLL) -> abi.Table:
    if not hasattr(handle, "oneop_table"):
        raise LibraryError(f"{path}: not a oneop library")
    handle.oneop_table.restype = ctypes.POINTER(abi.Table)
    return handle.oneop_table()[0]


class LibraryFile:
    def __init__(self, source: Path | Binary, digest: str | None = None) -> None:
        binary = source if isinstance(source, Binary) else read_library(source)
        self.path = path = binary.path
        if digest is not None:
            self.digest = digest
        self.retired = False  # a later build has taken its place
        # `loader_name` opens this build, even after another has replaced it at `path`.
        self.handle, self.loader_name = _open(binary)
        self.inode = path.stat().st_ino
        table = _read_table(path, self.handle)
        if table.table_version > abi.TABLE_VERSION:
            raise LibraryError(
                f"{path}: built by a later oneop (table version {table.table_version}): upgrade"
            )
        if table.error is not None:
            raise LibraryError(table.error.decode(errors="replace"))
        for dtype in (table.dtypes[i][0] for i in range(table.dtype_count)):
            abi.DTYPES[dtype.number] = dtype.name.decode()
            abi.DTYPE_NUMBERS[dtype.name.decode()] = dtype.number
        self.name: str = table.name.decode()
        self.version: int = table.version
        self.toolkit_version: str = table.toolkit_version.decode()
        self.instruction_set: str = table.instruction_set.decode()
        self.references = strings(table.references)
        found = (Operator.read(table, index) for index in range(table.operator_count))
        self.operators = {operator.name: operator for operator in found}

    @functools.cached_property
    def digest(self) -> str:
        """Hashing takes longer than loading, so the built-in library's waits until it is needed."""
        status = self.path.stat() if self.path.exists() else None
        is_same = status is not None and status.st_ino == self.inode
        return read_library(self.path).digest() if is_same else os.urandom(32).hex()

    @property
    def forward_operators(self) -> list[Operator]:
        return [operator for operator in self.operators.values() if not operator.is_derivative]

    def refuse_if_retired(
        self, operator: Operator, remedy: str = "take this function from the library again"
    ) -> None:
        if self.retired:
            raise LibraryError(f"{operator.qualified_name}: it has been reloaded, so {remedy}")

    def backward_of(self, forward: Operator) -> Operator | None:
        operators = self.operators.values()
        return next((other for other in operators if other.backward_of == forward.name), None)

    def tangent_of(self, forward: Operator) -> Operator | None:
        operators = self.operators.values()
        return next((other for other in operators if other.tangent_of == forward.name), None)
