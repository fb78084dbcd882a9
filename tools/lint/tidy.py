"""Runs clang-tidy on the sources that the arguments name, with the lint preset's flags."""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from oneop._core.toolchain import program

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build" / "lint"
# No registry has this vendor's headers, so only a developer who has them can lint these.
NEEDS_TENSORRT = ("plugin.cc", "tensorrt_life_cycle.cc")


def units() -> dict[Path, list[str]]:
    """The files to compile for each source. A *_simd.cc has one for each instruction set."""
    configure = [program("cmake"), "--preset=lint", f"-DPython_EXECUTABLE={sys.executable}"]
    configure += [f"-DCMAKE_MAKE_PROGRAM={program('ninja')}", "--log-level=WARNING"]
    subprocess.run(configure, cwd=ROOT, stdout=subprocess.DEVNULL, check=True)
    found: dict[Path, list[str]] = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        source = words[words.index("-include") + 1] if "-include" in words else entry["file"]
        if "-DONEOP_SIMD_LEVEL=0" not in words or os.uname().machine != "x86_64":  # as AVX2's
            found.setdefault(Path(source), []).append(entry["file"])
    return found


def is_clean(unit: str) -> bool:
    command = [program("clang-tidy"), "--quiet", "-p", str(BUILD), unit]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(done.stdout + done.stderr, flush=True)
    return done.returncode == 0


def main() -> int:
    known, chosen = units(), []
    for name in sys.argv[1:]:
        path = Path(name).resolve()
        if path in known:
            chosen += known[path]
        elif path.name in NEEDS_TENSORRT:
            print(f"skipped {name}: needs TENSORRT_ROOT")
        else:
            sys.exit(f"{name} is in no target: add it to one, or to tools/lint/CMakeLists.txt")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(is_clean, chosen))
    print(f"{sum(results)} of {len(results)} sources are clean")
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
