"""The libraries that this process has loaded: one build for each name."""

import os
import threading
from collections.abc import Callable
from pathlib import Path

from oneop._core.binaries import Binary, read_library
from oneop._core.files import PACKAGE, LibraryFile, library_name
from oneop._errors import LibraryError

BUILT_IN = "oneop"

lock = threading.RLock()
current: dict[str, LibraryFile] = {}
# The files and folders that each library has been loaded from, in order.
origins: dict[str, list[Path]] = {}
# Hosts that register libraries with their runtime listen here. One may refuse to retire a library.
on_retire: list[Callable[[LibraryFile], None]] = []
on_open: list[Callable[[LibraryFile], None]] = []


def library_path() -> str:
    """The file of the built-in library. The environment variable ONEOP_LIBRARY overrides it."""
    return os.environ.get("ONEOP_LIBRARY") or str(PACKAGE / "lib" / library_name(BUILT_IN))


def _adopt(file: LibraryFile) -> None:
    current[file.name], file.retired = file, False
    for listener in on_open:
        listener(file)


def _retire(file: LibraryFile, path: Path) -> None:
    restart = f"{path}: to load this rebuilt library, start a new process"
    if file.name == BUILT_IN:
        raise LibraryError(f"{restart}: the built-in operators cannot be reloaded")
    if file.path == path and file.inode == path.stat().st_ino:
        raise LibraryError(f"{restart}: it was written over the loaded file, not moved over it")
    for listener in on_retire:
        listener(file)
    del current[file.name]
    file.retired = True


def _open_new(binary: Binary, digest: str | None, origin: Path) -> LibraryFile:
    path = binary.path
    # The earlier build must leave first, since a file registers itself as it loads.
    earlier = next((file for file in current.values() if origin in origins[file.name]), None)
    if earlier is not None:
        _retire(earlier, path)
    file = None
    try:
        file = LibraryFile(binary, digest)
    finally:
        if earlier is not None and (file is None or file.name != earlier.name):
            _adopt(earlier)
    if file.name in current:
        raise LibraryError(
            f"{path}: the name '{file.name}' is taken by {origins[file.name][0]}. Rename one, or "
            "load that again to get its new build"
        )
    if earlier is not None and file.name != earlier.name:
        origins[earlier.name] = [earlier.path]
    origins.setdefault(file.name, [origin])
    _adopt(file)
    return file


def open_file(path: Path, origin: Path) -> LibraryFile:
    """Opens a file that is `origin` or was built from it, in place of any earlier such one."""
    path, origin = path.resolve(), origin.resolve()
    with lock:
        is_first = not current and path == Path(library_path()).resolve()
        binary = read_library(path)
        digest = None if is_first else binary.digest()
        file = next((file for file in current.values() if file.digest == digest), None)
        file = file or _open_new(binary, digest, origin)
        if origin not in origins[file.name]:
            origins[file.name].append(origin)
        return file


def built_in() -> LibraryFile:
    """A build of the user's own has the name, if it was loaded first."""
    return current.get(BUILT_IN) or open_file(Path(library_path()), Path(library_path()))


def files() -> list[LibraryFile]:
    """Every library loaded through oneop, and the built-in one."""
    built_in()
    return list(current.values())
