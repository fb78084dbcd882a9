"""A GCC whose output runs on older Linux systems, and the audit of wheels for those.

Run with a folder, this installs that compiler there from conda-forge.
"""

import asyncio
import dataclasses
import os
import platform
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from oneop._core import cache, system
from oneop._core.toolchain import Toolchain, program
from oneop._errors import BuildError


async def _install(prefix: Path) -> None:
    """GCC 9 makes kernels with lanes four times slower, so the compiler is GCC 12. But its C++
    library is GCC 9's: a later one's headers and symbol versions need more than such systems have.
    """
    from rattler import Platform, VirtualPackage, install, solve

    own = Platform.current()
    packages = {
        prefix / "compiler": [f"gxx_impl_{own} 12.*", f"sysroot_{own} 2.28.*"],
        prefix / "library": [f"libstdcxx-devel_{own} 9.*", "libstdcxx-ng 9.*"],
    }
    with tempfile.TemporaryDirectory() as downloads:
        for folder, specs in packages.items():
            records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
            await install(records, folder, cache_dir=Path(downloads), show_progress=False)


def _script(prefix: Path) -> str:
    """nvcc takes a compiler as one word, so its options go in a script."""
    triple = f"{platform.machine()}-conda-linux-gnu"
    (headers,) = prefix.glob(f"library/{triple}/include/c++/9.*")
    words: list[object] = [prefix / "compiler" / "bin" / f"{triple}-g++", "-nostdinc++"]
    for folder in (headers, headers / triple, headers / "backward"):
        words += ["-isystem", folder]
    words += ["-L", prefix / "library" / "lib"]
    return f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n'


def compiler() -> str:
    if not system.IS_LINUX:
        raise BuildError("--manylinux needs Linux. Here, pass --platform linux-x86_64")
    prefix = cache.folder() / "manylinux-gcc12"
    script = prefix / "g++"
    with cache.locked(prefix):
        if not os.access(script, os.X_OK):
            import rattler  # noqa: F401 (so that its absence is reported as an extra's)

            print("oneop: fetching GCC 12 and glibc 2.28 from conda-forge", file=sys.stderr)
            if subprocess.call([sys.executable, "-m", __name__, prefix]) != 0:
                raise BuildError("could not fetch the compiler for --manylinux")
            script.write_bytes(os.fsencode(_script(prefix)))
            script.chmod(0o755)
    return str(script)


def toolchain(usual: Toolchain) -> Toolchain:
    return dataclasses.replace(usual, cxx=(compiler(),), is_fetched=True, zig_platform=None)


def audit(wheel: Path, tag: str, folder: Path) -> Path:
    """Has auditwheel check and tag the wheel, and copy in any other library that it needs."""
    search = os.pathsep.join([str(Path(program("patchelf")).parent), os.environ.get("PATH", "")])
    with tempfile.TemporaryDirectory() as scratch:
        options = [
            "repair",
            "--only-plat",
            f"--plat={tag}",
            f"--wheel-dir={scratch}",
            str(wheel),
        ]
        done = subprocess.run(
            [program("auditwheel"), *options],
            env=os.environ | {"PATH": search},
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            raise BuildError(
                f"auditwheel refuses the wheel: {done.stderr.strip().splitlines()[-1]}"
            )
        (repaired,) = Path(scratch).iterdir()
        cache.place(repaired, folder / repaired.name)
    return folder / repaired.name


if __name__ == "__main__":
    asyncio.run(_install(Path(sys.argv[1])))
    os._exit(0)  # rattler's worker threads can crash an interpreter that is shutting down
