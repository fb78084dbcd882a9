"""Sets up the Python of another platform, to run here: under Wine, or under qemu."""

import asyncio
import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from places import ROOT

from oneop._core import cache

FOLDER = ROOT / "build" / "machines"
PYTHON = "3.11"
_MICROSOFTS = "ucrtbase,msvcp140,vcruntime140,vcruntime140_1"
_CORTEX_A72 = """processor : {}
Features : fp asimd
CPU implementer : 0x41
CPU architecture: 8
CPU variant : 0x0
CPU part : 0xd08
CPU revision : 3

"""


async def _install_python(subdirectory: str, prefix: Path) -> None:
    from rattler import GenericVirtualPackage, PackageName, Platform, Version, install, solve
    from rattler.package import BuildString

    system = {"__win": "10"} if subdirectory == "win-64" else {"__glibc": "2.28", "__unix": "0"}
    present = [
        GenericVirtualPackage(PackageName(name), Version(version), BuildString("0"))
        for name, version in system.items()
    ]
    specs = [f"python {PYTHON}.*"]
    records = await solve(
        ["conda-forge"], specs, platforms=[subdirectory, "noarch"], virtual_packages=present
    )
    await install(records, prefix, platform=Platform(subdirectory), show_progress=False)


class Machine:
    """`python` is the command that starts it, in `environment`."""

    def __init__(self, name: str, subdirectory: str, wheels: str, site: str) -> None:
        self.prefix, self._wheels = FOLDER / name / "python", wheels
        self.site = self.prefix / site
        self.python: list[str] = []
        self.environment = dict(os.environ)
        if not self.site.exists():
            subprocess.run([sys.executable, __file__, subdirectory, self.prefix], check=True)

    def install(self, *requirements: str | Path) -> None:
        """From outside, which is many times quicker than its own pip."""
        options = ["--python-platform", self._wheels, "--python-version", PYTHON]
        command = ["uv", "pip", "install", "--quiet", "--target", self.site, *options]
        subprocess.run([*command, "--only-binary=:all:", *requirements], check=True)

    def path(self, path: Path) -> str:
        return str(path)

    def run(self, *arguments: str | Path, **options: Any) -> str:
        """Through pipes, since Wine's Python cannot write to a file that it is handed."""
        done = subprocess.run(
            [*self.python, *arguments],
            env=self.environment,
            input="",
            capture_output=True,
            text=True,
            errors="replace",
            **options,
        )
        assert done.returncode == 0, f"{done.stdout[-6000:]}\n{done.stderr[-6000:]}"
        return done.stdout


class Windows(Machine):
    def __init__(self) -> None:
        if shutil.which("wine") is None:  # as .ci/run does
            apt = ["sudo"] * (os.getuid() != 0) + ["apt-get", "-qq", "--no-install-recommends"]
            for command in (["update"], ["install", "wine", "wine64"]):
                subprocess.run([*apt, *command], check=True)
        super().__init__("windows", "win-64", "x86_64-pc-windows-msvc", "Lib/site-packages")
        shutil.rmtree(self.prefix / "lib", ignore_errors=True)  # Wine would take it for Lib
        wine = FOLDER / "windows" / "wine"
        programs = (self.prefix, self.prefix / "Library" / "bin", self.prefix / "Scripts")
        self.python = ["wine", str(self.prefix / "python.exe")]
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(wine.parent),
            "LANG": "C.UTF-8",
            "WINEPREFIX": str(wine),
            "WINEDEBUG": "-all",
            "WINEPATH": ";".join(map(self.path, programs)),
            # No .NET and no browser. Microsoft's own C and C++ libraries stand in for Wine's.
            "WINEDLLOVERRIDES": f"mscoree=;mshtml=;{_MICROSOFTS}=n,b",
            "KMP_AFFINITY": "disabled",  # or PyTorch's OpenMP aborts
            "ORT_DISABLE_TELEMETRY": "1",
        }
        if not wine.exists():
            for command in (["wineboot", "--init"], ["winecfg", "-v", "win10"]):
                subprocess.run(["wine", *command], env=self.environment, check=True)

    def path(self, path: Path) -> str:
        return "Z:" + str(path).replace("/", "\\")

    def adapt_zig(self) -> None:
        """Has the installed zig.exe import wine_for_zig.c's library in place of ntdll."""
        program = self.site / "ziglang" / "zig.exe"
        imports = subprocess.check_output(["objdump", "-p", program], text=True)
        if "DLL Name: ntdll.dll" not in imports:
            return
        block = imports.partition("DLL Name: ntdll.dll")[2].partition("\n\n")[0]
        exports = {name: f"ntdll.{name}" for name in re.findall(r"\d  (\w+)$", block, re.MULTILINE)}
        exports |= {"NtLockFile": "succeed", "NtUnlockFile": "succeed"}
        exports |= {
            "NtSetInformationFile": "set_information",
            "NtQueryAttributesFile": "query_attributes",
        }
        names = program.with_name("ntfix.def")
        names.write_text("EXPORTS\n" + "".join(f"{a}={b}\n" for a, b in exports.items()))
        zig = [sys.executable, "-m", "ziglang", "c++", "-target", "x86_64-windows-gnu", "-O2", "-s"]
        source = Path(__file__).with_name("wine_for_zig.c")
        options = ["-shared", source, names, "-lntdll", "-o", names.with_suffix(".dll")]
        caches = {"ZIG_GLOBAL_CACHE_DIR": str(cache.folder() / "zig")}
        subprocess.run([*zig, *options], env=os.environ | caches, check=True)
        content = program.read_bytes()
        program.unlink()  # it is a hard link into uv's cache
        program.write_bytes(content.replace(b"ntdll.dll\0", b"ntfix.dll\0"))
        program.chmod(0o755)


class Aarch64(Machine):
    def __init__(self) -> None:
        site = f"lib/python{PYTHON}/site-packages"
        super().__init__("aarch64", "linux-aarch64", "aarch64-manylinux_2_28", site)
        program = str(self.prefix / "bin" / f"python{PYTHON}")
        # qemu looks here first for any file. ONNX Runtime crashes on an x86 machine's cpuinfo.
        root = FOLDER / "aarch64" / "root"
        if not root.exists():
            (root / "proc").mkdir(parents=True)
            (root / "lib").symlink_to("/usr/aarch64-linux-gnu/lib")
        cores = range(os.cpu_count() or 1)
        (root / "proc" / "cpuinfo").write_text("".join(map(_CORTEX_A72.format, cores)))
        self.python = ["qemu-aarch64", "-cpu", "cortex-a72", "-L", str(root), program]


windows, aarch64 = functools.cache(Windows), functools.cache(Aarch64)

if __name__ == "__main__":
    asyncio.run(_install_python(sys.argv[1], Path(sys.argv[2])))
    os._exit(0)  # rattler's worker threads can crash an interpreter that is shutting down
