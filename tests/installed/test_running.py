"""Wheels that were built on Linux give Linux's bits."""

import platform

import gallery
import pytest
import torch

import oneop
from oneop._hosts.torch.binding import binding_of

every_operator = pytest.mark.parametrize("name", gallery.__all__)


@pytest.fixture
def call(request, name):
    return torch.load(request.config.getoption("--kit") / "gallery.pt")[name]


def expect(found, expected):
    """The kit's results are an x86-64 processor's. Another may add in another order."""
    found = found if isinstance(found, tuple | list) else (found,)
    for got, wanted in zip(found, expected, strict=True):
        got = got.detach() if is_tensor(got) else torch.from_numpy(got.view("B")).view(wanted.dtype)
        if platform.machine() in ("x86_64", "AMD64"):
            assert torch.equal(*(x.flatten().view(torch.uint8) for x in (got, wanted)))
        else:
            torch.testing.assert_close(got.double(), wanted.double(), rtol=1e-4, atol=1e-4)


def is_tensor(value):
    return isinstance(value, torch.Tensor)


@every_operator
@pytest.mark.parametrize("threads", [1, 2])
def test_in_pytorch(name, call, threads):
    torch.set_num_threads(threads)
    function, (first, *rest) = getattr(gallery, name), call["arguments"]
    expect(function(first, *rest), call["results"])
    if "gradient" in call:
        results = function(first.requires_grad_(), *rest)
        result = results[0] if isinstance(results, tuple) else results
        expect(torch.autograd.grad(result, first, result.detach()), [call["gradient"]])


@every_operator
def test_in_numpy(name, call):
    function = getattr(oneop.load(gallery.library_path(), host="numpy"), name)
    arguments = [x.numpy() if is_tensor(x) else x for x in call["arguments"]]
    expect(function(*arguments), call["results"])


@every_operator
def test_exported_to_onnx_runtime(name, call, place):
    function = getattr(gallery, name)
    tensors = tuple(filter(is_tensor, call["arguments"]))

    class Model(torch.nn.Module):
        def forward(self, *inputs):
            results = function(*inputs, *call["arguments"][len(tensors) :])
            # ONNX Runtime's Python returns no 8-bit floats.
            return results[0].float() if name == "quantise_rows" else results

    oneop.onnx.export(Model(), tensors, place / "model.onnx")
    session = oneop.onnx.session(place / "model.onnx")
    feeds = {port.name: x.numpy() for port, x in zip(session.get_inputs(), tensors, strict=True)}
    expected = [call["results"][0].float()] if name == "quantise_rows" else call["results"]
    expect(session.run(None, feeds), expected)


def test_a_refused_argument_raises():
    x = torch.ones(2, 3, 4)
    for function in (gallery.causal_conv, torch.ops.gallery.causal_conv):
        for weight in (torch.ones(5, 2), torch.ones(5, 2, requires_grad=True)):
            with pytest.raises((ValueError, RuntimeError), match="gallery::causal_conv: weight: "):
                function(x, weight, torch.ones(3))
    with pytest.raises(oneop.ArgumentError, match="gallery::causal_conv: weight: "):
        oneop.load(gallery.library_path(), host="numpy").causal_conv(*[x.numpy()] * 3)


def test_an_ordinary_call_takes_the_shortcut():
    """Which shows that PyTorch's symbols and its tensors' fields were found on this system."""
    x = torch.tensor([[2.0, -3.0]])
    expected = oneop.ops.ncrelu(x)
    shortcut = binding_of("oneop", "ncrelu").shortcut
    assert shortcut(x, 1).tolist() == expected.tolist() == [[2, 0, 0, -3]]
    assert shortcut(x._neg_view(), 1) is NotImplemented


def test_the_readme(python, listings, place):
    python("-c", "\n".join(listings("README.md")))
    assert (place / "model.onnx").exists()


def test_the_built_in_operators_beside_their_references(python):
    assert "warp_perspective" in python("-m", "oneop", "check", "--quick", "--only", "^eager$")
