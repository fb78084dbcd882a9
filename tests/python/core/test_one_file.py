"""The library is one file that each runtime loads with its own ordinary call."""

import re
import shutil

import onnxruntime
import pytest
import torch
from places import ROOT, built
from support import ENTRY_POINTS, node_model, python, run, run_onnx

import oneop

LIBRARY = oneop.library_path()
STEPS = {
    "torch": """
import torch
torch.ops.load_library(library)
assert torch.ops.oneop.ncrelu(torch.tensor([[1.0, -2.0]])).tolist() == [[1, 0, 0, -2]]
""",
    "onnxruntime": """
import numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.register_custom_ops_library(library)
session = onnxruntime.InferenceSession(model, options)
assert session.run(None, {"in0": numpy.float32([[1, -2]])})[0].tolist() == [[1, 0, 0, -2]]
del session, options
""",
}


def test_it_links_to_no_runtime():
    dynamic = run("readelf", "-d", LIBRARY).stdout
    needed = set(re.findall(r"\(NEEDED\).*\[([\w+]+)", dynamic))
    assert "libc" in needed
    assert needed <= {"libc", "libm", "libstdc++", "libgcc_s", "libdl", "librt", "libpthread", "ld"}
    assert "NODELETE" in dynamic


def test_it_exports_only_its_entry_points():
    symbols = run("nm", "-D", "--defined-only", "--format=just-symbols", LIBRARY).stdout.split()
    assert set(symbols) - {"getCreators", "setLoggerFinder"} == ENTRY_POINTS


@pytest.mark.parametrize(
    "order",
    [["torch"], ["onnxruntime"], ["torch", "onnxruntime"], ["onnxruntime", "torch"]],
    ids="-then-".join,
)
def test_bare_loading(order, tmp_path):
    model = tmp_path / "model.onnx"
    model.write_bytes(node_model("NCReLU", [torch.ones(1, 2)]).SerializeToString())
    source = "import sys; library, model = sys.argv[1:]" + "".join(STEPS[cell] for cell in order)
    modules = python(
        source + "print(sorted({'oneop', 'torch'} & set(sys.modules)))", LIBRARY, model
    ).stdout
    assert modules == ("['torch']\n" if "torch" in order else "[]\n")


def test_importing_oneop_imports_no_runtime():
    runtimes = {"torch", "onnx", "onnxruntime", "numpy"}
    source = f"import oneop, oneop.onnx, sys; print({runtimes} & set(sys.modules))"
    assert python(source).stdout == "set()\n"


def test_a_taken_name_is_a_clear_error(tmp_path):
    copy = shutil.copy(LIBRARY, tmp_path)
    assert oneop.load(LIBRARY).ncrelu is oneop.load(copy).ncrelu is oneop.ops.ncrelu
    source = "import sys, torch; [torch.ops.load_library(path) for path in sys.argv[1:]]"
    assert "the name 'oneop' is taken" in python(source, LIBRARY, copy).stderr


def test_a_copy_loaded_before_pytorch_keeps_the_name(tmp_path):
    source = "import sys, oneop; oneop.load(sys.argv[1]); import torch; torch.ops.oneop.ncrelu"
    assert "taken" not in python(source, shutil.copy(LIBRARY, tmp_path)).stderr


def test_no_host_or_generic_module_names_an_operator():
    operators = oneop.load(LIBRARY)._file.forward_operators
    names = [name for op in operators for name in (op.name, op.onnx_type)]
    assert {"deformable_attention", "SelectiveScan"} < set(names)
    pattern = re.compile("|".join([*names, "lltm"]), re.IGNORECASE)
    listing = "git ls-files -co --exclude-standard src include python cmake"
    files = run(*listing.split(), cwd=ROOT).stdout.splitlines()
    naming = {name for name in files if pattern.search((ROOT / name).read_text())}
    users = ["nn.py", "ops.pyi", "numpy.pyi", "jax.pyi"]
    users += ["transformers/_patch.py", "transformers/_replacements.py"]
    assert naming == {f"python/oneop/{name}" for name in users}


@pytest.mark.parametrize("count", [1, 2])
def test_each_host_lends_its_own_threads(count, threads):
    library, x = oneop.load(built("pools")), torch.zeros(1)
    threads(count)
    assert library.count_threads(x, count).item() == count

    threads(3 - count)  # ONNX Runtime's setting must be the one that counts
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = count
    model = node_model("CountThreads", [x], domain="pools", expected=count)
    assert run_onnx(oneop.onnx.session(model.SerializeToString(), options), x)[0].item() == count
