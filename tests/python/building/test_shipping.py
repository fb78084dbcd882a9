"""The troubleshooting page's cures for frozen programs and preloaded libraries."""

import shutil
import sys
from pathlib import Path

import pytest
import torch
from support import cli, node_model, run

import oneop


def test_a_program_frozen_by_pyinstaller(tmp_path):
    cli("new", "my_ops", cwd=tmp_path)
    library = cli("build", tmp_path / "my_ops").stdout.strip()
    model = node_model("NCReLU", [torch.ones(1, 1)]).SerializeToString()
    (tmp_path / "app.py").write_text(f"""
from pathlib import Path
import numpy, oneop, onnxruntime
own = oneop.load(Path(__file__).with_name("libmy_ops.so"), host="numpy")
x = -own.square_plus(numpy.float32([[0]]))
print(oneop.numpy.ncrelu(x), *oneop.onnx.session({model!r}).run(None, {{"in0": x}}))
""")
    freeze = sys.executable, "-m", "PyInstaller", "app.py", "--add-binary", f"{library}:."
    # That part of ONNX Runtime would bring in PyTorch, wherever it is installed.
    run(
        *freeze,
        "--exclude-module",
        "onnxruntime.transformers",
        cwd=tmp_path,
        env={"PYINSTALLER_CONFIG_DIR": tmp_path},
    )
    shutil.rmtree(tmp_path / "my_ops")
    assert run(tmp_path / "dist" / "app" / "app").stdout == "[[ 0. -1.]] [[ 0. -1.]]\n"
    assert not list((tmp_path / "dist").rglob("libtorch*"))


@pytest.mark.parametrize("cure", ["", "preload libtorch", "ask again"])
def test_a_library_that_is_preloaded_before_libtorch(cure):
    server = """
import ctypes, sys, torch
if sys.argv[1] == "ask again":
    assert ctypes.CDLL(sys.argv[2]).oneop_register_torch() == 0
print(hasattr(torch.ops.oneop, "ncrelu"))
"""
    libtorch = Path(torch.__file__).with_name("lib") / "libtorch_cpu.so"
    preloaded = [str(libtorch)] * (cure == "preload libtorch") + [oneop.library_path()]
    environment = {"LD_PRELOAD": " ".join(preloaded)}
    done = run(sys.executable, "-c", server, cure, oneop.library_path(), env=environment)
    assert done.stdout == f"{cure != ''}\n"
