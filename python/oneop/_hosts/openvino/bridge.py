"""Builds src/hosts/openvino against the installed OpenVINO, and gives it the loaded libraries."""

import ctypes
import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from oneop._core import cache, registry, system
from oneop._core.files import PACKAGE, toolkit_contents
from oneop._core.toolchain import program, system_compiler
from oneop._errors import BuildError, LibraryError

_SOURCE = PACKAGE / "src" / "hosts" / "openvino"
_NAME = "liboneop_openvino.so"


def _installation() -> Path:
    spec = importlib.util.find_spec("openvino")
    if spec is None or spec.origin is None:
        raise LibraryError("OpenVINO is not installed: pip install openvino")
    return Path(spec.origin).parent


def compiler() -> tuple[str, ...]:
    """The bridge shares C++ classes with OpenVINO, so it needs the system's own compiler."""
    if not system.IS_LINUX:
        raise BuildError("oneop reaches OpenVINO on Linux only")
    return system_compiler()


def _compile(installation: Path, target: Path) -> None:
    cmake, cxx = program("cmake"), ";".join(compiler())
    with tempfile.TemporaryDirectory() as scratch:
        configure = [
            cmake,
            "-GNinja",
            "-S",
            str(_SOURCE),
            "-B",
            scratch,
            "-DCMAKE_BUILD_TYPE=Release",
        ]
        configure += [
            f"-DCMAKE_MAKE_PROGRAM={program('ninja')}",
            f"-DCMAKE_CXX_COMPILER={cxx}",
        ]
        configure += [f"-DOpenVINO_DIR={installation / 'cmake'}"]
        for command in (configure, [cmake, "--build", scratch]):
            done = subprocess.run(command, capture_output=True, errors="replace", check=False)
            if done.returncode != 0:
                raise BuildError(
                    f"the bridge to the OpenVINO in {installation} did not build:\n"
                    f"{(done.stdout + done.stderr)[-3000:]}"
                )
        cache.place(Path(scratch, _NAME), target)


def _built() -> Path:
    installation = _installation()
    release = [str(path) for path in sorted(installation.glob("libs/libopenvino.so*"))]
    folders = ("include/oneop", "src/core", "src/hosts/common", "src/hosts/openvino")
    entry = cache.entry("openvino", release, toolkit_contents(*(f"{f}/**/*.*" for f in folders)))
    with cache.locked(entry):
        if not (entry / _NAME).exists():
            _compile(installation, entry / _NAME)
    return entry / _NAME


def extension() -> str:
    path = str(_built())
    add = ctypes.CDLL(path).oneop_openvino_add
    add.restype = ctypes.c_char_p
    for file in registry.files():
        if (problem := add(os.fsencode(file.loader_name))) is not None:
            raise LibraryError(problem.decode(errors="replace"))
    return path


def own_core() -> Any:
    """For oneop's commands. It keeps OpenVINO from reporting their use to its makers."""
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    core = openvino.Core()
    core.add_extension(extension())
    return core
