"""A GCC whose output runs on older Linux systems, and the audit of wheels for those.

Run with a folder, this installs that compiler there from conda-forge.
"""

import asyncio
import dataclasses
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

from oneop._core import cache, system
from oneop._core.toolchain import Toolchain, program
from oneop._errors import BuildError


def _packages(subdirectory: object) -> list[str]:
    """A later GCC's headers call into a later libstdc++ than such systems have. And linking to a
    later libstdc++ takes its newer versions of old symbols, such as condition_variable::wait's.
    """
    return [f"gxx_impl_{subdirectory} 9.*", "libstdcxx-ng 9.*", f"sysroot_{subdirectory} 2.28.*"]


async def _install(prefix: Path) -> None:
    from rattler import Platform, VirtualPackage, install, solve

    records = await solve(
        ["conda-forge"], _packages(Platform.current()), virtual_packages=VirtualPackage.detect()
    )
    with tempfile.TemporaryDirectory() as downloads:
        await install(records, prefix, cache_dir=Path(downloads), show_progress=False)


def compiler() -> str:
    if not system.IS_LINUX:
        raise BuildError("--manylinux needs Linux. Here, pass --platform linux-x86_64")
    prefix = cache.folder() / "manylinux-gcc9"
    with cache.locked(prefix):
        if not (prefix / "ready").exists():
            import rattler  # noqa: F401 (so that its absence is reported as an extra's)

            print("oneop: fetching GCC 9 and glibc 2.28 from conda-forge", file=sys.stderr)
            if (
                subprocess.run([sys.executable, "-m", __name__, prefix], check=False).returncode
                != 0
            ):
                raise BuildError("could not fetch the compiler for --manylinux")
            (prefix / "ready").touch()
    return str(prefix / "bin" / f"{platform.machine()}-conda-linux-gnu-g++")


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
