"""Builds for this machine's GPU, tests there and benchmarks, in stages that each have a time limit.

It uses the PyTorch, pytest, nvcc, CMake and Ninja that are installed, and no network: run
`make headers` elsewhere first, and bring build/headers/include along.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build" / "gpu"
PACKAGES = ROOT / "build" / "headers" / "include" / "packages"  # those that oneop imports
JOBS = min(len(os.sched_getaffinity(0)), 8)  # each process takes its own memory on the GPU
PYTEST = (sys.executable, "-m", "pytest", "--quiet", "--tb=short", f"--numprocesses={JOBS}")
SWEEPS = (
    "ops/warp",
    "ops/test_attention.py",
    "ops/test_elementwise.py",
    "ops/test_scan.py",
    "toolkit/test_rows.py",
)

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Stage:
    seconds: int  # on 16 cores. --patience multiplies it
    commands: list[Command]


def sanitized(tool: str) -> list[Command]:
    """Without PyTorch's cache, each tensor is an allocation of its own, whose bounds are known."""
    options = [f"--tool={tool}", "--error-exitcode=1", "--kernel-name=kns=oneop"]
    watch = ["compute-sanitizer", *options, "--target-processes=all"]
    tests = [*PYTEST, "tests/gpu/test_kernels.py"]
    return [["env", "PYTORCH_NO_CUDA_MEMORY_CACHING=1", "ONEOP_FEW_CASES=1", *watch, *tests]]


def stages(architecture: str, patience: float = 1) -> dict[str, Stage]:
    settings = {
        "CMAKE_BUILD_TYPE": "Release",
        "ONEOP_EDITABLE": "ON",
        "ONEOP_TEST_LIBRARIES_CUDA": "ON",
        "ONEOP_HEADERS": ROOT / "build" / "headers",
        "ONEOP_CUDA_ARCHITECTURES": architecture,
    }
    build: list[Command] = [
        ["cmake", "-GNinja", "-S.", "-B", BUILD, *(f"-D{k}={v}" for k, v in settings.items())],
        ["cmake", "--build", BUILD],
        ["cmake", "--install", BUILD],
    ]
    sweeps = [f"tests/python/{name}" for name in SWEEPS]
    # It stops by itself before its limit, to say what is left.
    bench: Command = ["env", f"BUILT_LIBRARIES={BUILD / 'tests' / 'libraries'}", sys.executable]
    bench = [*bench, "benchmarks/gpu.py", f"--seconds={150 * patience}"]
    return {
        "build": Stage(300, build),
        "tests": Stage(180, [[*PYTEST, "tests/gpu"]]),
        "sweeps": Stage(180, [[*PYTEST, "-k", "cuda", *sweeps]]),
        "memcheck": Stage(180, sanitized("memcheck")),
        "racecheck": Stage(180, sanitized("racecheck")),
        "bench": Stage(180, [bench]),
    }


def run(stage: Stage, log: Path, patience: float) -> str:
    deadline = time.monotonic() + stage.seconds * patience
    with log.open("w") as output:
        for command in stage.commands:
            print("$", *command, file=output, flush=True)
            with subprocess.Popen(
                command, cwd=ROOT, stdout=output, stderr=output, start_new_session=True
            ) as process:
                try:
                    if process.wait(max(deadline - time.monotonic(), 0)) != 0:
                        return "FAILED"
                except subprocess.TimeoutExpired:
                    return "TIMED OUT"
                finally:
                    if process.poll() is None:
                        os.killpg(process.pid, signal.SIGKILL)
    return "passed"


def main() -> int:
    names = list(stages(""))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", help=f"of {', '.join(names)} (default: all)")
    parser.add_argument("--logs", type=Path, default=BUILD / "logs", help="a folder for the logs")
    parser.add_argument("--patience", type=float, default=1, help="multiplies each time limit")
    args = parser.parse_args()
    if unknown := set(args.stages) - set(names):
        parser.error(f"no stage {', '.join(unknown)}: choose from {', '.join(names)}")
    for program in ("nvcc", "cmake", "ninja"):
        if shutil.which(program) is None:
            sys.exit(f"test-gpu: {program} is not on the PATH")
    if not torch.cuda.is_available():
        sys.exit("test-gpu: PyTorch sees no GPU")

    architecture = "{}{}-real".format(*torch.cuda.get_device_capability())
    os.environ.update(
        PYTHONPATH=os.pathsep.join([str(ROOT / "python"), str(PACKAGES)]),
        ONEOP_CUDA_ARCHITECTURES=architecture,
        ONEOP_CACHE=str(BUILD / "cache"),
        ONEOP_NO_CUDA="",
        OMP_NUM_THREADS="2",
    )
    args.logs.mkdir(parents=True, exist_ok=True)
    rows = []
    for name, stage in stages(architecture, args.patience).items():
        if args.stages and name not in (*args.stages, "build"):  # an unchanged build is quick
            continue
        print(f"{name}...", flush=True)
        start, log = time.monotonic(), args.logs / f"{name}.log"
        verdict = run(stage, log, args.patience)
        last = log.read_text(errors="replace").strip().splitlines()[-1]
        rows.append((name, verdict, time.monotonic() - start, last))
        if name == "build" and verdict != "passed":
            break
    print(f"\n{torch.cuda.get_device_name()}, PyTorch {torch.__version__}. Logs: {args.logs}")
    for name, verdict, seconds, last in rows:
        print(f"{name:10} {verdict:10} {seconds:4.0f} s  {last[:70]}")
    return int(any(verdict != "passed" for _, verdict, *_ in rows))


if __name__ == "__main__":
    sys.exit(main())
