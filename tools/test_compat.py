"""Runs the one library built in .venv/ on the oldest and newest runtimes, and on ones too old."""

import shutil
import subprocess
import sys
from pathlib import Path

from oneop._core.files import PACKAGE

ROOT = Path(__file__).resolve().parents[1]
COMMON = ["pytest", "pytest-xdist", "onnx", "onnxscript", "rich", "cmake", "ninja"]
COMMON += ["scikit-build-core", "tomli-w"]
ENVIRONMENTS = {
    "oldest": ["torch==2.10.*", "onnxruntime==1.20.*", *COMMON],
    "newest": ["torch", "onnxruntime", *COMMON],
    "oldest-jax": ["jax==0.10.0", "pytest", *COMMON[4:]],
    "newest-jax": ["jax", "pytest", *COMMON[4:]],
    "unsupported": ["torch==2.9.*", "onnxruntime==1.19.*", "onnx", "pytest"],
}
TESTS = [
    "one_file",
    "stored",
    "released",
    "conventions",
    "errors",
    "elementwise",
    "warp_values",
    "crops",
    "torch",
    "toolkit",
    "onnx",
    "direct",
    "mutation",
    "run_time",
]


def prepare(name: str) -> Path:
    folder = ROOT / "build" / "compat" / name
    python = folder / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run(
        [python, "-m", "pip", "install", "-q", "--upgrade", "--no-compile", *ENVIRONMENTS[name]],
        check=True,
    )
    (site,) = folder.glob("lib/python*/site-packages")
    shutil.rmtree(site / "oneop", ignore_errors=True)
    shutil.copytree(PACKAGE, site / "oneop")
    for metadata in PACKAGE.parent.glob("oneop-*.dist-info"):
        shutil.copytree(metadata, site / metadata.name, dirs_exist_ok=True)
    runtimes = ("torch", "onnxruntime", "jaxlib")
    found = [path.stem for runtime in runtimes for path in site.glob(f"{runtime}-*.dist-info")]
    print(f"== {name}: {', '.join(found)}", flush=True)
    return python


def main() -> int:
    failed = False
    for name in sys.argv[1:] or ENVIRONMENTS:
        tests = ["-n", "auto", *(f"tests/python/test_{name}.py" for name in TESTS)]
        if name == "unsupported":
            tests = ["tests/compat/test_too_old.py"]
        if name.endswith("jax"):
            tests = ["--noconftest", "tests/python/test_jax.py"]
        command = [str(prepare(name)), "-m", "pytest", "-q", *tests]
        failed |= subprocess.run(command, cwd=ROOT, check=False).returncode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
