"""Arguments that PyTorch would convert in silence, or has no kernel for."""

import numpy
import pytest
import torch
from torch.autograd import forward_ad
from torch.overrides import BaseTorchFunctionMode

import oneop
from oneop import ops


def joined(x):
    return torch.cat([x.clamp(min=0), x.clamp(max=0)], 1)


@pytest.mark.parametrize("gradient", [False, True])
@pytest.mark.parametrize("dim", [numpy.float32(1.9), numpy.array(0.5), torch.tensor(1.9)])
def test_a_fraction_is_not_dropped(dim, gradient):
    x = torch.randn(4, 3, requires_grad=gradient)
    with pytest.raises(oneop.ArgumentError, match="oneop::ncrelu: dim: expected an int,"):
        ops.ncrelu(x, dim)
    with BaseTorchFunctionMode(), pytest.raises(oneop.ArgumentError, match="dim: expected"):
        ops.ncrelu(x, dim)


@pytest.mark.parametrize("dim", [numpy.float32(1.9), torch.tensor(1.9)])
def test_nor_by_the_compiler(dim):
    torch.compiler.reset()
    with pytest.raises(oneop.ArgumentError, match="dim: expected an int,"):
        torch.compile(lambda x: ops.ncrelu(x, dim), backend="eager")(torch.randn(4, 3))


@pytest.mark.parametrize("dim", [numpy.int32(1), numpy.array(1), torch.tensor(1)])
def test_an_integer_of_any_type_is_taken(dim):
    x = torch.randn(4, 3)
    assert torch.equal(ops.ncrelu(x, dim), joined(x))


@pytest.mark.parametrize(
    ("name", "value"),
    [("inverse", 0.5), ("inverse", None), ("size", {3, 4}), ("size", b"ab"), ("size", (3, 4.5))],
)
def test_what_is_no_bool_or_list_is_refused(name, value):
    with pytest.raises(oneop.ArgumentError, match=f"warp_perspective: {name}: expected"):
        ops.warp_perspective(torch.rand(1, 1, 4, 4), torch.eye(3), **{name: value})


def test_a_negated_view_is_changed_in_place(grown):
    z = torch.randn(5, dtype=torch.complex64)
    expected = torch.complex(z.real, z.imag * 3)
    grown.scale_(z.conj().imag, 3.0)
    assert torch.equal(z, expected)


def test_a_sparse_input_is_refused_by_name():
    with pytest.raises(oneop.ArgumentError, match="ncrelu: x: expected a dense tensor"):
        ops.ncrelu(torch.eye(3).to_sparse())


def test_a_sparse_upstream_gradient_is_taken():
    x, rows = torch.randn(6, 3, requires_grad=True), torch.tensor([1, 4, 1])
    ours, plain = (
        torch.autograd.grad(torch.nn.functional.embedding(rows, f(x), sparse=sparse).sum(), x)
        for f, sparse in ((ops.ncrelu, True), (joined, False))
    )
    torch.testing.assert_close(ours, plain)


def test_a_tangent_on_an_upstream_gradient_reaches_the_result():
    x, upstream, move = torch.randn(4, 3, requires_grad=True), torch.randn(4, 6), torch.randn(4, 6)
    y = ops.ncrelu(x)
    with forward_ad.dual_level():
        (found,) = torch.autograd.grad(y, x, forward_ad.make_dual(upstream, move))
        tangent = forward_ad.unpack_dual(found).tangent
    torch.testing.assert_close(tangent, torch.autograd.grad(joined(x), x, move)[0])


def test_inference_mode_records_nothing_even_with_gradients_enabled():
    x = torch.randn(4, 3, requires_grad=True)
    with torch.inference_mode(), torch.enable_grad():
        y = ops.ncrelu(x)
    assert torch.equal(y, joined(x))
    assert not y.requires_grad
