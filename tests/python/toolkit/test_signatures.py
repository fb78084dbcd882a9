"""Appended arguments, free strings and inputs of different float types."""

import inspect

import onnx
import pytest
import torch
from support import (
    FLOATS,
    Call,
    both_exporters,
    needs_torchscript,
    node_model,
    run_onnx,
    uses_check,
)

import oneop


@uses_check
def test_check_passes_them_all(grown, check):
    assert len(check(grown)) >= 30


def test_released_arguments_keep_their_places(grown):
    x, bias = torch.randn(5, requires_grad=True), torch.randn(5, requires_grad=True)
    assert list(inspect.signature(grown.affine).parameters) == ["x", "scale", "bias", "shift"]
    for function in (grown.affine, torch.ops.grown.affine):
        torch.testing.assert_close(function(x, 3.0), x * 3)
        y = function(x, 3.0, bias, 4)
        torch.testing.assert_close(y, x * 3 + 4 + bias)
        assert [g.tolist() for g in torch.autograd.grad(y.sum(), (x, bias))] == [[3] * 5, [1] * 5]
    old_node = node_model("Affine", [x], domain="grown", scale=3.0)
    torch.testing.assert_close(run_onnx(old_node, x)[0], x * 3)


def test_a_requirement_of_an_extent_names_the_attribute(grown):
    x, index = torch.ones(1, 2), torch.zeros(1, 2, dtype=torch.int64)
    with pytest.raises(oneop.ArgumentError, match=r"size: expected at most 2\^20, got 1048577"):
        grown.scatter(x, index, 2**20 + 1)


@needs_torchscript
def test_a_script_written_for_the_first_release(grown):
    unit = torch.jit.CompilationUnit("def f(x):\n  return torch.ops.grown.affine(x, 3.0)\n")
    assert unit.f(torch.ones(1)).item() == 3


@both_exporters
def test_an_appended_input_follows_the_nodes_others(grown, tmp_path, dynamo):
    x, bias = torch.randn(5), torch.randn(5)
    model = Call(lambda x, bias: grown.affine(x, 3.0, bias, 4))
    oneop.onnx.export(model, (x, bias), tmp_path / "m.onnx", dynamo=dynamo)
    assert [len(node.input) for node in onnx.load(tmp_path / "m.onnx").graph.node] == [2]
    torch.testing.assert_close(run_onnx(tmp_path / "m.onnx", x, bias)[0], x * 3 + 4 + bias)


@pytest.mark.parametrize("text", ["", "ij,jk->ik", 'é "quoted" \\ \n', "x" * 5000], ids=len)
def test_a_string_may_be_anything(grown, text):
    x, expected = torch.zeros(1), sum(text.encode())
    assert grown.add_bytes(x, text).item() == expected
    assert torch.compile(grown.add_bytes, backend="aot_eager")(x, text).item() == expected
    assert run_onnx(node_model("AddBytes", [x], domain="grown", text=text), x)[0].item() == expected


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("weight_dtype", FLOATS)
def test_an_element_takes_each_input_in_its_own_dtype(grown, dtype, weight_dtype):
    x = torch.randn(3, 700).to(dtype).requires_grad_()
    weight = torch.randn(700).to(weight_dtype).requires_grad_()
    y, exact = grown.weigh(x, weight), x.double() ** 2 * weight.double()
    torch.testing.assert_close(y, exact.to(dtype))
    got, expected = (torch.autograd.grad(z.sum(), (x, weight)) for z in (y, exact))
    torch.testing.assert_close(got[0], expected[0])
    coarser = max(torch.finfo(dtype).eps, torch.finfo(weight_dtype).eps)
    torch.testing.assert_close(got[1], expected[1], rtol=4 * coarser, atol=1e-6)
