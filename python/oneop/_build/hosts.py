"""The core and the hosts for a compiler that the installed archive does not suit.

They are compiled once, for all of an author's libraries.
"""

import sys
import tempfile
from pathlib import Path

from oneop._build import cmake
from oneop._core import cache
from oneop._core.files import HOSTS_ARCHIVE, PACKAGE, toolkit_contents
from oneop._core.toolchain import Toolchain
from oneop._errors import BuildError


def _compile(toolchain: Toolchain, target: Path, lock: int) -> None:
    headers = cache.entry("headers", toolkit_contents("src/hosts/*/host.cmake"))
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        tools = cmake.Tools(toolchain, Path(scratch), lock)
        tools.write({"CMakeLists.txt": cmake.lists_file("archive", {})}, {"toolkit": PACKAGE})
        try:
            with cache.locked(headers):
                tools.configure(f"-DONEOP_HEADERS={headers.as_posix()}")
            tools.compile()
        except cmake.ToolFailedError as failure:
            raise BuildError(f"oneop's own code did not build:\n{str(failure)[-3000:]}") from None
        cache.place(Path(scratch, HOSTS_ARCHIVE), target)


def folder_for(toolchain: Toolchain) -> Path:
    """The one that has the archive."""
    if installed := toolchain.installed_hosts():
        return installed
    sources = toolkit_contents("cmake/*.cmake", "include/oneop/**/*.h", "src/**/*.*")
    compiler = toolchain.cxx, toolchain.zig_platform, Path(toolchain.cxx[0]).stat().st_size
    entry = cache.entry("hosts", compiler, sources)
    with cache.locked(entry) as lock:
        if not (entry / HOSTS_ARCHIVE).exists():
            print("oneop: compiling oneop's own code for this platform, once", file=sys.stderr)
            cache.empty(entry)
            _compile(toolchain, entry / HOSTS_ARCHIVE, lock)
    return entry
