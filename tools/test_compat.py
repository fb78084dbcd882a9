"""Runs the checkout's one library on the oldest and newest runtimes, and on ones too old."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TOOLS = ["pip", "pytest", "setuptools"]  # Inductor imports the last
WITH_ONNX = ["pytest-xdist", "onnx", "onnxscript"]
TESTS = [
    "core/test_one_file.py",
    "hosts/onnxruntime",
    "hosts/test_errors.py",
    "hosts/torch/test_conventions.py",
    "hosts/torch/test_direct.py",
    "hosts/torch/test_load_library.py",
    "hosts/torch/test_torch.py",
    "onnx/test_export_check.py",
    "ops/test_elementwise.py",
    "ops/warp/test_crops.py",
    "ops/warp/test_warp_values.py",
    "stored/test_first_release.py",
    "stored/test_schemas.py",
    "toolkit/test_mutation.py",
    "toolkit/test_run_time.py",
    "toolkit/test_toolkit.py",
]
TORCH = ["-nauto", "--dist=loadgroup", *(f"tests/python/{name}" for name in TESTS)]
JAX = ["--noconftest", "tests/python/hosts/jax"]
# The packages of each, and its arguments for pytest.
ENVIRONMENTS = {
    "oldest": (["torch==2.10.*", "onnxruntime==1.20.*", *WITH_ONNX], TORCH),
    "newest": (["torch", "onnxruntime", *WITH_ONNX], TORCH),
    "oldest-jax": (["jax==0.10.0"], JAX),
    "newest-jax": (["jax"], JAX),
    "unsupported": (["torch==2.9.*", "onnxruntime==1.19.*", "onnx"], ["tests/compat"]),
}


def prepare(name: str, packages: list[str]) -> Path:
    folder = ROOT / "build" / "compat" / name
    python = folder / "bin" / "python"
    create = ["uv", "venv", "--quiet", "--allow-existing", "--python", sys.executable]
    subprocess.run([*create, folder], check=True)
    install = ["uv", "pip", "install", "--quiet", "--python", str(python)]
    subprocess.run([*install, "--upgrade", *TOOLS, *packages], check=True)
    pointer = ["-Cwheel.cmake=false", "-Ceditable.mode=inplace", "--editable", str(ROOT)]
    subprocess.run([*install, *pointer], check=True)
    (site,) = folder.glob("lib/python*/site-packages")
    runtimes = ("torch", "onnxruntime", "jaxlib")
    found = [path.stem for runtime in runtimes for path in site.glob(f"{runtime}-*.dist-info")]
    print(f"== {name}: {', '.join(found)}", flush=True)
    return python


def main() -> int:
    failed = False
    for name in sys.argv[1:] or ENVIRONMENTS:
        if name not in ENVIRONMENTS:
            sys.exit(f"no runtimes named {name}: choose from {', '.join(ENVIRONMENTS)}")
        packages, tests = ENVIRONMENTS[name]
        command = [str(prepare(name, packages)), "-m", "pytest", "-q", *tests]
        failed |= subprocess.run(command, cwd=ROOT, check=False).returncode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
