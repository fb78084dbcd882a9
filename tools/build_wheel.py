"""Builds a wheel of oneop, by way of a source distribution: build_wheel.py FOLDER [PLATFORM]

For this machine's Linux that is the manylinux wheel, with CUDA kernels if nvcc is there.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from oneop._build import cmake, manylinux, wheel
from oneop._core import system
from oneop._core.platforms import PLATFORMS
from oneop._core.toolchain import Toolchain

ROOT = Path(__file__).resolve().parents[1]

folder, name = Path(sys.argv[1]), "".join(sys.argv[2:]) or system.PLATFORM
if name not in PLATFORMS:
    sys.exit(f"PLATFORM: expected one of {', '.join(PLATFORMS)}, got {name}")
platform = PLATFORMS[name]
defined = {
    "ONEOP_FETCH_HEADERS": "ON",  # those come with their licences
    "ONEOP_HEADERS": str(ROOT / "build" / "headers"),
}
settings = {"build-dir": "build/wheel"}  # in the unpacked source, so that ccache knows the paths

with tempfile.TemporaryDirectory() as scratch:
    if name == system.PLATFORM and platform.is_linux:
        toolchain = manylinux.toolchain(Toolchain.find(cuda=False))
        own = {"CUDAHOSTCXX": toolchain.cxx[0], "CCACHE_BASEDIR": tempfile.gettempdir()}
    else:
        toolchain, own = Toolchain.zig(platform), {}
        defined |= cmake.compiler_options(toolchain)
        defined |= {"ONEOP_PLATFORM": name, "ONEOP_CUDA": "OFF"}
        defined |= {"CMAKE_SHARED_LINKER_FLAGS_RELEASE": " ".join(toolchain.link_flags)}
        settings |= wheel.tag_settings(platform) | {"install.strip": "false"}
    settings |= {f"cmake.define.{variable}": value for variable, value in defined.items()}
    options = ["--no-isolation", *(f"-C{key}={value}" for key, value in settings.items())]
    subprocess.run(
        [sys.executable, "-m", "build", *options, "--outdir", scratch, ROOT],
        env=cmake.environment(toolchain, Path(scratch)) | own,
        stdout=sys.stderr,
        check=True,
    )
    print(wheel.deliver(next(Path(scratch).glob("*.whl")), platform, folder))
