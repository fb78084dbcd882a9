"""The folders in which builds persist, and the pruning that keeps them within bounds."""

import contextlib
import hashlib
import os
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import filelock
import platformdirs

from oneop._core import system

ENTRY_NAME = r"\w+-[0-9a-f]{20}"
_MOST_BYTES = 2 << 30
_MOST_SECONDS = 30 * 24 * 3600  # since an entry was last used


def folder() -> Path:
    if chosen := os.environ.get("ONEOP_CACHE"):
        return Path(chosen).resolve()
    return platformdirs.user_cache_path("oneop").resolve()


def entry(name: str, *facts: object) -> Path:
    """The folder for what these facts decide. It is pruned when it has gone unused."""
    return folder() / f"{name}-{hashlib.sha256(ascii(facts).encode()).hexdigest()[:20]}"


@contextlib.contextmanager
def locked(entry: Path, wait: bool = True) -> Iterator[int]:
    """Gives the lock's descriptor. The system releases it when all who hold that have ended."""
    while True:
        entry.mkdir(parents=True, exist_ok=True)
        with (entry / "lock").open("a") as lock:
            if not filelock.lock_descriptor(lock.fileno(), blocking=wait):
                raise BlockingIOError
            if os.fstat(lock.fileno()).st_nlink > 0:  # or it was pruned while this waited
                (entry / "lock").touch()
                yield lock.fileno()
                return


def empty(entry: Path) -> None:
    """Removes all but the lock, and the libraries that processes may have loaded."""
    for path in entry.iterdir():
        if path.is_dir() and not path.is_symlink() and path.name != "built":
            shutil.rmtree(path)
        elif path.name not in ("lock", "built"):
            path.unlink()


def _size(entry: Path) -> int:
    return sum(
        Path(parent, name).lstat().st_size for parent, _, names in os.walk(entry) for name in names
    )


def prune() -> None:
    """Removes the entries that were used longest ago. It touches only what oneop made."""
    locks = [lock for lock in folder().glob("*/lock") if re.fullmatch(ENTRY_NAME, lock.parent.name)]
    total = 0
    with contextlib.suppress(FileNotFoundError):  # another process is pruning too
        for used, entry in sorted(
            ((lock.stat().st_mtime, lock.parent) for lock in locks), reverse=True
        ):
            age, total = time.time() - used, total + _size(entry)
            if age > _MOST_SECONDS or (total > _MOST_BYTES and age > 3600):
                with contextlib.suppress(BlockingIOError), locked(entry, wait=False):
                    shutil.rmtree(entry, ignore_errors=True)  # Windows keeps what is open


def place(source: Path, target: Path) -> None:
    """Copies a file so that nobody sees half of it, and a process that has the old one keeps it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with system.folder_beside(target) as near:
        system.replace_file(Path(shutil.copy(source, near)), target)
