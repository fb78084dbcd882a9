"""A name works everywhere, or the build refuses it."""

import onnx
import pytest
import torch
from places import ROOT, built
from support import Call, needs_torchscript, node_model, run_onnx

import oneop

# Each operator's input and attribute. It gives the one times the other, plus its position here.
NAMES = {
    "isinstance": ("Tensor", "float"),
    "Tensor": ("isinstance", "outputs"),
    "scale": ("self", "List"),
    "scale_": ("input", "opname"),
    "relu": ("type", "alpha"),
}
X = torch.tensor([1.0, -2.0])


@pytest.fixture(params=NAMES)
def named(request):
    function = getattr(oneop.load(built("names")), request.param)
    return function, NAMES[request.param], X * 3 + list(NAMES).index(request.param)


def test_called_and_compiled(named):
    function, (tensor, attribute), expected = named
    torch.compiler.reset()
    for call in (function, torch.compile(function, backend="aot_eager", fullgraph=True)):
        assert torch.equal(call(X, **{attribute: 3.0}), expected)
    assert torch.equal(function(**{tensor: X.numpy(), attribute: 3.0}), expected)


@needs_torchscript
def test_scripted(named):
    function, _, expected = named
    assert torch.equal(torch.jit.script(function)(X, 3.0), expected)


@pytest.mark.parametrize("dynamo", [True, False])
def test_exported(named, dynamo, tmp_path):
    function, _, expected = named
    oneop.onnx.export(Call(lambda x: function(x, 3.0)), (X,), tmp_path / "m.onnx", dynamo=dynamo)
    assert torch.equal(run_onnx(tmp_path / "m.onnx", X)[0], expected)


def test_a_standard_onnx_type_gets_the_librarys_name_and_stored_files_still_run():
    assert oneop.onnx.node(oneop.load(built("names")).relu, ["x"], "y").op_type == "NamesRelu"
    stored = node_model("Relu", [X], domain="names", alpha=3.0)
    assert torch.equal(run_onnx(stored, X)[0], X * 3 + 4)


def test_the_library_knows_the_standard_types():
    listed = (ROOT / "src" / "core" / "onnx_types.cc").read_text().replace('"', " ").split()
    newest = int(listed[listed.index("opset") + 1].rstrip(","))
    schemas = onnx.defs.get_all_schemas_with_history()
    assert {s.name for s in schemas if s.domain == "" and s.since_version <= newest} <= set(listed)
