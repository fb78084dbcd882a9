"""All that the Python package does differently on Linux, Windows and macOS.

Importing oneop reads this, so what only a tool needs is imported where it is used.
"""

import contextlib
import ctypes
import functools
import io
import os
import signal
import sys
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from oneop._core.binaries import Binary
from oneop._errors import LibraryError

IS_LINUX = sys.platform == "linux"
IS_WINDOWS = sys.platform == "win32"

# PLATFORM is this process's, in the words of `oneop build --platform`.
if sys.platform == "win32":
    PLATFORM = sysconfig.get_platform().replace("win", "windows").replace("amd64", "x86_64")
elif sys.platform == "darwin":
    PLATFORM = f"macos-{os.uname().machine}"
else:
    PLATFORM = f"linux-{os.uname().machine}"

HAS_LINKS = not IS_WINDOWS  # where making one takes a privilege
CAN_FORK = IS_LINUX  # Apple's frameworks do not survive it


@functools.cache
def c_library() -> ctypes.CDLL:
    return ctypes.CDLL("ucrtbase" if IS_WINDOWS else None)


def usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


# Loading. A loader answers a path with the library that it has already, even when another file has
# taken that one's place.


def _loaded(name: str) -> ctypes.CDLL | None:
    if sys.platform == "win32":
        find = ctypes.WinDLL("kernel32").GetModuleHandleW
        find.restype = ctypes.c_void_p
        return ctypes.CDLL(name, handle=handle) if (handle := find(name)) else None
    with contextlib.suppress(OSError):
        return ctypes.CDLL(name, os.RTLD_NOLOAD)
    return None


_spellings: dict[Path, dict[tuple[int, int], str]] = {}


def _respelled(path: Path, loaded: ctypes.CDLL) -> str:
    """Given a spelling that it has not met, Linux's loader goes by the file's identity."""
    status, own = path.stat(), _spellings.setdefault(path, {})
    fresh = f"{path.parent}{'/.' * (len(own) + 1)}/{path.name}"
    name = own.setdefault((status.st_dev, status.st_ino), fresh)
    return str(path) if ctypes.CDLL(name)._handle == loaded._handle else name


def _image_of(loaded: ctypes.CDLL) -> int:
    """The address of its file's first byte."""
    if IS_WINDOWS:
        return loaded._handle
    found = (ctypes.c_size_t * 4)()  # a Dl_info
    c_library().dladdr(loaded.oneop_table, found)
    return found[1]


def _copied(binary: Binary, loaded: ctypes.CDLL, keep: Callable[[Binary], Path]) -> str:
    """The other loaders know a path however it is spelled, so a new build needs a copy."""
    image = _image_of(loaded)
    is_same = all(
        ctypes.string_at(image + stamp.start, stamp.stop - stamp.start) == binary.content[stamp]
        for stamp in binary.header.stamps
    )
    return str(binary.path if is_same else keep(binary))


def open_library(binary: Binary, keep: Callable[[Binary], Path]) -> tuple[ctypes.CDLL, str]:
    """Also gives the name by which the loader knows this very file. `keep` makes a lasting copy."""
    name = str(binary.path)
    try:
        if (loaded := _loaded(name)) is not None:
            name = _respelled(binary.path, loaded) if IS_LINUX else _copied(binary, loaded, keep)
        return ctypes.CDLL(name), name
    except OSError as problem:
        raise LibraryError(str(problem)) from None


def replace_file(source: Path, target: Path) -> None:
    """Windows lets a loaded library be renamed, but not replaced or deleted. It steps aside, and a
    later replacement deletes it."""
    try:
        source.replace(target)
    except PermissionError:
        if not (IS_WINDOWS and target.is_file()):
            raise
        target.rename(target.with_name(f".{target.name}.{os.urandom(4).hex()}.replaced"))
        source.replace(target)
    for old in target.parent.glob(".*.????????.replaced") if IS_WINDOWS else ():
        with contextlib.suppress(OSError):
            old.unlink()


@contextlib.contextmanager
def folder_beside(target: Path) -> Iterator[Path]:
    """A temporary one, for files that will be moved out. On Windows, those from tempfile's would
    keep its permissions, which shut out every other user."""
    import shutil

    folder = target.parent / f".oneop-{os.urandom(8).hex()}"
    folder.mkdir(0o777 if IS_WINDOWS else 0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


# Other processes


def write_any_text() -> None:
    """On Windows, output to a pipe or a file has a code page that may lack a path's letters."""
    for stream in (sys.stdout, sys.stderr):
        if IS_WINDOWS and isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def inheriting(descriptor: int) -> dict[str, Any]:
    """subprocess.run's options for a child that holds a lock too. On Windows none can."""
    return {} if IS_WINDOWS else {"pass_fds": [descriptor]}


def split_command(command: str, windows_quotes: str = '"') -> list[str]:
    """Into words. On Windows a backslash is part of a path, unless a double quote follows it."""
    import re
    import shlex

    if not IS_WINDOWS:
        return shlex.split(command)
    words = shlex.shlex(re.sub(r'\\(?!")', "\0", command), posix=True)
    words.whitespace_split, words.commenters, words.quotes = True, "", windows_quotes
    return [word.replace("\0", "\\") for word in words]


def crash_name(code: int) -> str | None:
    """What killed a process, by its exit code. None if it chose to exit."""
    if IS_WINDOWS:
        return f"exception {code & 0xFFFFFFFF:#x}" if code & 0xC0000000 else None
    return signal.Signals(-code).name if code < 0 else None


# The guards of `oneop check`

if sys.platform == "win32":
    ALARM = signal.SIGBREAK
else:
    ALARM = signal.SIGPROF


def set_alarm(seconds: float) -> Callable[[], object]:
    """Sends ALARM after so much of the processor's time, or on Windows of the clock's. Calling the
    result cancels it."""
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_PROF, seconds)
        return functools.partial(signal.setitimer, signal.ITIMER_PROF, 0)
    import _thread
    import threading

    timer = threading.Timer(seconds, _thread.interrupt_main, [ALARM])
    timer.start()
    return timer.cancel


def limit_memory(more_bytes: int) -> Callable[[], object]:
    """Calling the result lifts the limit. Only Linux has one."""
    if sys.platform != "linux":
        return lambda: None
    import resource

    before = resource.getrlimit(resource.RLIMIT_DATA)
    in_use = int(Path("/proc/self/statm").read_bytes().split()[5]) * resource.getpagesize()
    limits = (limit for limit in (in_use + more_bytes, *before) if limit != resource.RLIM_INFINITY)
    resource.setrlimit(resource.RLIMIT_DATA, (min(limits), before[1]))
    return functools.partial(resource.setrlimit, resource.RLIMIT_DATA, before)


def forbid_pages(address: int, size: int) -> None:
    """Any access to them then crashes."""
    start, length = ctypes.c_void_p(address), ctypes.c_size_t(size)
    if sys.platform == "win32":
        page_noaccess, before = 1, ctypes.pointer(ctypes.c_uint32())
        ctypes.WinDLL("kernel32").VirtualProtect(start, length, page_noaccess, before)
    else:
        prot_none = 0
        c_library().mprotect(start, length, prot_none)
