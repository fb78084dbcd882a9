"""After an edit, nothing runs the old code in silence: in one process, or through a cache."""

import io
import shutil

import onnxruntime
import pytest
import torch
from support import Call, cli, edit, needs_torchscript, python, run_onnx

import oneop

SOURCE = """#include <oneop/oneop.h>
struct Gain {
  using Types = oneop::Types<float>;
  float shift = 0;
  static void declare(oneop::Signature<Gain>& op) { op.input("x").output("y"); }
  ONEOP_FN float element(float x) const { return 1 * x * x + shift; }
};
ONEOP_REGISTER("gain", Gain);
"""
ONE = torch.ones(1)


@pytest.fixture
def gain(tmp_path):
    """A folder whose library has a name that no other test's has."""
    path = tmp_path / f"gain_{tmp_path.name}"
    path.mkdir()
    (path / "gain.cc").write_text(SOURCE)
    (path / "reference.py").write_text("def gain(x, **attributes):\n    return 1 * x * x\n")
    return path


def multiply_by_5(folder):
    for name in ("gain.cc", "reference.py"):
        edit(folder / name, "return 1 *", "return 5 *")


def value_and_slope(function):
    x = torch.ones(1, requires_grad=True)
    y = function(x)
    return y.item(), torch.autograd.grad(y, x)[0].item()


@pytest.mark.parametrize("by_file", [False, True])
def test_loading_again_gives_the_new_code_everywhere(gain, by_file, tmp_path):
    def load():
        return oneop.load(cli("build", gain).stdout.strip() if by_file else gain)

    library = load()
    old, namespace = library.gain, getattr(torch.ops, gain.name)
    held = namespace.gain.default
    compiled = torch.compile(lambda x: namespace.gain(x), fullgraph=True)
    assert value_and_slope(compiled) == (1, 2)
    oneop.onnx.export(Call(old), (ONE,), tmp_path / "m.onnx")
    options = onnxruntime.SessionOptions()
    session = oneop.onnx.session(tmp_path / "m.onnx", options)
    pending = old(ONE.clone().requires_grad_())
    assert load().gain is old

    multiply_by_5(gain)
    assert load() is library
    for function in (library.gain, namespace.gain, held, compiled):
        assert value_and_slope(function) == (5, 10)
    assert run_onnx(tmp_path / "m.onnx", ONE)[0] == 5
    assert run_onnx(session, ONE)[0] == 1
    for stale in (
        lambda: old(ONE),
        pending.backward,
        lambda: oneop.onnx.session(tmp_path / "m.onnx", options),
    ):
        with pytest.raises(oneop.LibraryError, match="reloaded"):
            stale()


def test_numpy_and_jax_never_run_the_old_code(gain):
    jax, one = pytest.importorskip("jax"), ONE.numpy()
    libraries = oneop.load(gain, "numpy"), oneop.load(gain, "jax")
    taken = [library.gain for library in libraries]
    jitted = jax.jit(lambda x: libraries[1].gain(x))
    stale = *taken, jax.jit(taken[1])
    assert [function(one).item() for function in (*stale, jitted)] == [1, 1, 1, 1]
    multiply_by_5(gain)
    oneop.load(gain, "numpy")
    assert [function(one).item() for function in (libraries[0].gain, jitted)] == [5, 5]
    for function in stale:
        with pytest.raises(oneop.LibraryError, match="reloaded"):
            function(one)


def test_a_compiled_backward_from_before_never_mixes_the_two(gain):
    x = torch.ones(1, requires_grad=True)
    pending = torch.compile(oneop.load(gain).gain, fullgraph=True)(x)
    multiply_by_5(gain)
    oneop.load(gain)
    assert torch.autograd.grad(pending, x)[0] == 2


@needs_torchscript
def test_a_changed_signature_a_failed_edit_and_going_back(gain):
    library = oneop.load(gain)
    saved = io.BytesIO()
    torch.jit.save(torch.jit.script(library.gain), saved)
    edit(gain / "gain.cc", '.output("y")', '.output("y").attribute("shift", &Gain::shift)')
    assert oneop.load(gain).gain(ONE, shift=2) == 3
    assert getattr(torch.ops, gain.name).gain(ONE, shift=2) == 3
    assert torch.jit.load(io.BytesIO(saved.getvalue()))(ONE) == 1
    (gain / "gain.cc").write_text("mistake")
    with pytest.raises(oneop.BuildError):
        oneop.load(gain)
    assert library.gain(ONE, shift=2) == 3
    (gain / "gain.cc").write_text(SOURCE)
    assert value_and_slope(oneop.load(gain).gain) == (1, 2)


def test_identical_copies_are_one_library_and_others_are_refused(gain, tmp_path):
    first = cli("build", gain, "--out", tmp_path / "first.so").stdout.strip()
    assert oneop.load(first).gain is oneop.load(shutil.copy(first, tmp_path / "copy.so")).gain
    multiply_by_5(gain)
    with pytest.raises(oneop.LibraryError, match=f"the name '{gain.name}' is taken by {first}"):
        oneop.load(gain)
    assert oneop.load(first).gain(ONE) == 1


def test_pytorchs_caches_on_disk_do_not_outlive_an_edit(gain, tmp_path):
    source = """
        import sys, torch, oneop
        from torch._dynamo.utils import counters
        gain, x = oneop.load(sys.argv[1]).gain, torch.ones(1, requires_grad=True)
        torch.compile(lambda x: gain(x).sum())(x).backward()
        print(x.grad.item(), counters["aot_autograd"]["autograd_cache_hit"])
    """
    cache = {"TORCHINDUCTOR_CACHE_DIR": tmp_path / "inductor"}
    cache["TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS"] = 0  # too few kernels to pay for that
    assert [python(source, gain, env=cache).stdout for _ in range(2)] == ["2.0 0\n", "2.0 1\n"]
    multiply_by_5(gain)
    assert python(source, gain, env=cache).stdout == "10.0 0\n"
