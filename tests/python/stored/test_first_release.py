"""What release 0.1.0 saved works under this one, with its library built again from its sources."""

import json
import pickle
import platform
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from everything import inputs
from places import STORED, built
from released_model import Net
from support import Call, cli, needs_torchscript, node_model, pip_install, python, run_onnx

import oneop

RELEASED = STORED / "0.1.0"
VALUES = {name: torch.from_numpy(value) for name, value in np.load(RELEASED / "values.npz").items()}
INPUTS = VALUES["image"], VALUES["quad"]


@pytest.fixture(scope="module")
def library():
    return oneop.load(built("released_ops"))


def expect_the_stored_output(output):
    torch.testing.assert_close(output, VALUES["output"], atol=1e-5, rtol=0)


def test_a_state_dict(library):
    model = Net(library)
    model.load_state_dict({name: VALUES[name] for name in model.state_dict()})
    expect_the_stored_output(model(*INPUTS))


def test_an_onnx_file(library):
    expect_the_stored_output(*run_onnx(RELEASED / "model.onnx", *INPUTS))
    assert oneop.onnx.verify(RELEASED / "model.onnx").passed


@needs_torchscript
def test_a_torchscript_file(library):
    expect_the_stored_output(torch.jit.load(RELEASED / "model.pt")(*INPUTS))


def test_an_exported_program(library):
    expect_the_stored_output(torch.export.load(RELEASED / "model.pt2").module()(*INPUTS))


def expect_the_stored_outputs_of_everything(outputs):
    expected = json.loads((RELEASED / "everything.json").read_text())["outputs"]
    torch.testing.assert_close(list(outputs), list(map(torch.tensor, expected)), atol=2e-3, rtol=0)


def test_an_onnx_file_with_every_operator():
    expect_the_stored_outputs_of_everything(run_onnx(RELEASED / "everything.onnx", *inputs()))


@needs_torchscript
def test_a_torchscript_file_with_every_operator():
    oneop.load(oneop.library_path())
    expect_the_stored_outputs_of_everything(torch.jit.load(RELEASED / "everything.pt")(*inputs()))


def test_pickles(library):
    built_in, ncrelu, square_plus, module, error = pickle.loads(
        (RELEASED / "pickled.bin").read_bytes()
    )
    assert built_in.ncrelu is ncrelu is oneop.ops.ncrelu
    assert square_plus is library.square_plus
    assert module(torch.ones(1)).tolist() == [1, 0]
    assert isinstance(error, oneop.ArgumentError)


@pytest.mark.parametrize("compiled", [False, True])
def test_the_library_trains(library, compiled):
    def ours(x, weight):
        return library.rms_norm(library.square_plus(x), weight)

    def plain(x, weight):
        return torch.nn.functional.rms_norm((x + (x * x + 4).sqrt()) / 2, (8,), weight, 1e-6)

    args = torch.randn(3, 8, requires_grad=True), torch.randn(8, requires_grad=True)
    found = (torch.compile(ours, fullgraph=True) if compiled else ours)(*args)
    expected, upstream = plain(*args), torch.randn(3, 8)
    torch.testing.assert_close(
        (found, torch.autograd.grad(found, args, upstream)),
        (expected, torch.autograd.grad(expected, args, upstream)),
    )
    assert compiled or found.grad_fn.call[0]  # by its backward kernel


@pytest.mark.parametrize("portable", [False, True])
def test_the_library_exports(library, portable, tmp_path):
    x, path = torch.randn(5), tmp_path / "model.onnx"
    oneop.onnx.export(Call(library.square_plus), (x,), path, portable=portable)
    assert (b"SquarePlus" in path.read_bytes()) != portable
    torch.testing.assert_close(run_onnx(path, x)[0], (x + (x * x + 4).sqrt()) / 2)


def test_the_library_runs_in_openvino(library):
    from oneop._hosts.openvino.bridge import own_core

    pytest.importorskip("openvino.frontend")  # the bare name would find hosts/openvino/
    x, weight = torch.randn(3, 8), torch.randn(8)
    model = node_model("RmsNorm", [x, weight], 2, domain="released_ops", eps=0.5)
    core = own_core()
    compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU")
    expected = x * weight * torch.rsqrt(x.square().mean(1, keepdim=True) + 0.5)
    torch.testing.assert_close(torch.tensor(compiled([x.numpy(), weight.numpy()])[0]), expected)


def test_the_library_refuses_a_bad_argument(library):
    with pytest.raises(oneop.ArgumentError, match="released_ops::rms_norm: weight: expected"):
        library.rms_norm(torch.ones(2, 3), torch.ones(4))


def test_a_folder_installs(tmp_path):
    copy = shutil.copytree(RELEASED / "old_ops", tmp_path / "old_ops")
    source = """
        import old_ops, os, torch
        x = torch.zeros(1, requires_grad=True)
        old_ops.square_plus(x).backward()
        print(x.grad.item(), os.path.basename(old_ops.library_path()))
    """
    site = pip_install(copy, tmp_path / "site")
    assert python(source, env={"PYTHONPATH": site}).stdout == "0.5 libold_ops.so\n"


OLD_LIBRARY = RELEASED / "libreleased_ops.so"
REBUILD = "oneop 0.1 built this: rebuild it with `oneop build`"


@pytest.mark.parametrize("host", ["torch", "numpy", "jax"])
def test_its_own_build_of_the_library_is_refused_unopened(host):
    with pytest.raises(oneop.LibraryError, match=f"^{re.escape(f'{OLD_LIBRARY}: {REBUILD}')}$"):
        oneop.load(OLD_LIBRARY, host)
    assert str(OLD_LIBRARY) not in Path("/proc/self/maps").read_text()


def test_the_command_line_and_its_wheel_say_the_same(tmp_path):
    assert cli("info", OLD_LIBRARY, check=False).stderr == f"oneop: {OLD_LIBRARY}: {REBUILD}\n"
    (wheel,) = RELEASED.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path)
    assert python("import old_ops", cwd=tmp_path, check=False).stderr.endswith(f"{REBUILD}\n")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the library is for x86-64")
def test_the_openvino_bridge_says_the_same():
    pytest.importorskip("openvino.frontend")  # the bare name would find hosts/openvino/
    source = """
        import ctypes, sys, oneop
        add = ctypes.CDLL(oneop.openvino.extension()).oneop_openvino_add
        add.restype = ctypes.c_char_p
        print(add(sys.argv[1].encode()).decode())
    """
    assert python(source, OLD_LIBRARY).stdout == f"{OLD_LIBRARY}: {REBUILD}\n"
