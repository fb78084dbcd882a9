"""Runs the formatters and linters over the tracked files. With --fix, only reformats."""

import os
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HEADERS = ROOT / "build" / "headers" / "include"
# No registry has these vendors' headers. Where they are at hand, the tests compile the files.
NEEDS_TENSORRT = ("src/hosts/tensorrt/plugin.cc", "tests/python/data/tensorrt_life_cycle.cc")


def run(*command: str | Path) -> bool:
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(done.stdout + done.stderr, flush=True)
    return done.returncode == 0


def files(*patterns: str) -> list[str]:
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", *patterns]
    return [
        line
        for line in subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
        if (ROOT / line).exists() and "/released/" not in line  # those files never change
    ]


def tidy(path: str) -> bool:
    """CUDA sources are read as they are compiled for the CPU."""
    import torch

    system: list[str | Path] = [
        HEADERS,
        HEADERS / "onnxruntime/core/session",
        "/usr/include/opencv4",
    ]
    flags = [
        "-xc++",
        "-std=c++17",
        "-I.",
        "-Iinclude",
        "-DONEOP_EMULATE_CUDA",
        '-DONEOP_VERSION="0"',
    ]
    if "<<<" in (ROOT / path).read_text():  # a raw launch, which only a CUDA compiler can parse
        flags[0:1] = ["-xcuda", "--cuda-host-only", "-nocudainc", "-nocudalib"]
        system.insert(0, ROOT / "tools" / "lint_cuda")
    if path.startswith(("examples/libtorch", "examples/porting/before")):
        system[:0] = [Path(torch.__file__).with_name("include"), sysconfig.get_path("include")]
        flags.append("-std=c++20")
    if path.startswith("src/hosts/openvino"):
        system.append(Path(torch.__file__).parents[1] / "openvino" / "include")
        flags.append("-DOV_THREAD=OV_THREAD_SEQ")
    if path.startswith("tests/cpp/fuzz"):  # for libFuzzer's header
        flags += [
            f"-idirafter{folder}" for folder in Path("/usr/lib").glob("llvm-*/lib/clang/*/include")
        ]
    if path in NEEDS_TENSORRT:
        if "TENSORRT_ROOT" not in os.environ:
            print(f"clang-tidy skips {path}: needs TENSORRT_ROOT")
            return True
        system += [
            Path(os.environ["TENSORRT_ROOT"], "include"),
            Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include"),
        ]
    flags += [f"-isystem{folder}" for folder in system]
    levels = (1, 2) if path.endswith("_simd.cc") else (2,)  # AVX2 and AVX-512 take different code
    return all(
        run("clang-tidy", "--quiet", path, "--", *flags, f"-DONEOP_SIMD_LEVEL={level}")
        for level in levels
    )


def main() -> int:
    sources = files("*.cc", "*.cu", "*.h")
    if "--fix" in sys.argv:
        steps = [
            ("clang-format", "-i", *sources),
            ("ruff", "check", "--fix", "--exit-zero"),
            ("ruff", "format"),
        ]
        return int(not all(run(*step) for step in steps))

    results = [
        run("clang-format", "--dry-run", "--Werror", *sources),
        run("ruff", "format", "--diff"),
        run("ruff", "check"),
    ]
    # Scripts and references share names, so each is a module named by its path.
    scripts = files("tools/*.py", "cmake/*.py", "ops/*.py", "examples/*.py")
    results += [
        run("mypy", "python/oneop", "benchmarks"),
        run("mypy", "--explicit-package-bases", *scripts),
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results += pool.map(tidy, files("*.cc", "*.cu"))
    print(f"lint: {sum(results)} of {len(results)} checks are clean")
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
