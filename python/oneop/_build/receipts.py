"""Tells whether an output, and each file that it was made from, is still the same file.

This takes the place of Ninja's watch on headers, which would miss edits. Ninja overlooks a file
that is swapped for an older one, as from a backup, and takes `link/..` for the link's own folder.
"""

import contextlib
import hashlib
from collections.abc import Iterable
from pathlib import Path


def _identity(path: Path) -> tuple[int, ...] | None:
    with contextlib.suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


def changed_between(path: Path, start: int, end: int) -> bool:
    """In nanoseconds. A program can set the time of modification back, but not st_ctime. On Windows
    that is the time of creation, so both count."""
    return any(start <= time <= end for time in (_identity(path) or ())[2:])


def _receipt(output: Path, inputs: Iterable[Path]) -> tuple[Path, bytes]:
    identities = [_identity(path) for path in (output, *inputs)]
    return Path(f"{output}.receipt"), hashlib.sha256(repr(identities).encode()).digest()


def write(output: Path, inputs: Iterable[Path]) -> None:
    path, digest = _receipt(output, inputs)
    path.write_bytes(digest)


def holds(output: Path, inputs: Iterable[Path]) -> bool:
    path, digest = _receipt(output, inputs)
    return path.exists() and path.read_bytes() == digest
