"""NCReLU and the LLTM cell."""

import math

import pytest
import torch
from support import FLOATS

import oneop
from oneop.ops import lltm_cell, ncrelu


def plain_ncrelu(x, dim=1):
    return torch.cat([torch.relu(x), -torch.relu(-x)], dim)


def plain_cell(gates, cell):
    input_gate, output_gate, candidate = gates.chunk(3, 1)
    new_cell = cell + torch.nn.functional.elu(candidate) * torch.sigmoid(input_gate)
    return torch.tanh(new_cell) * torch.sigmoid(output_gate), new_cell


def test_ncrelu_example(device):
    x = torch.tensor([[-0.5878, -1.2310, 0.2664]])
    assert torch.equal(oneop.nn.NCReLU()(x), torch.tensor([[0, 0, 0.2664, -0.5878, -1.2310, 0]]))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "shape", [(7,), (0, 3), (3, 0), (5, 1025), (2, 3, 70, 131), (2, 1, 2, 1, 2, 3, 1, 2)]
)
def test_ncrelu_on_every_axis_and_stride(device, shape, dtype):
    x = torch.randn(shape).to(dtype)
    x.view(-1)[:5] = torch.tensor([math.nan, math.inf, -math.inf, 0, -0.0])[: x.numel()]
    misaligned = torch.empty(x.numel() + 1, dtype=dtype)[1:].view(shape).copy_(x)
    for view in (x, misaligned, x.transpose(0, -1), x[..., ::2], x[:1].expand(shape)):
        for dim in range(-1, len(shape)):
            leaf = view.detach().requires_grad_()
            got, expected = ncrelu(leaf, dim), plain_ncrelu(leaf, dim)
            upstream = torch.randn_like(got)
            pairs = [
                (tensor, *torch.autograd.grad(tensor, leaf, upstream)) for tensor in (got, expected)
            ]
            torch.testing.assert_close(*pairs, rtol=0, atol=0, equal_nan=True)


def test_ncrelu_keeps_channels_last(device):
    for shape, order in (
        ((2, 3, 4, 5), torch.channels_last),
        ((2, 3, 1, 5), torch.channels_last),
        ((2, 3, 4, 5, 6), torch.channels_last_3d),
    ):
        x = torch.randn(shape).contiguous(memory_format=order)
        for dim in range(len(shape)):
            assert ncrelu(x, dim).is_contiguous(memory_format=order)
            assert torch.equal(ncrelu(x, dim), plain_ncrelu(x, dim))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("batch", "state"), [(1, 1), (16, 128), (3, 1025), (70_000, 3)])
def test_lltm_cell_against_float64(device, dtype, batch, state):
    inputs = [
        (torch.randn(batch, width) * 3).to(dtype).requires_grad_() for width in (3 * state, state)
    ]
    upstream = [torch.randn(batch, state).to(dtype) for _ in range(2)]
    exact = [tensor.detach().double().requires_grad_() for tensor in inputs]
    got, expected = lltm_cell(*inputs), plain_cell(*exact)
    got += torch.autograd.grad(got, inputs, upstream)
    expected += torch.autograd.grad(expected, exact, [tensor.double() for tensor in upstream])
    torch.testing.assert_close(got, tuple(value.to(dtype) for value in expected))


def test_lltm_cell_at_extremes(device):
    values = torch.tensor([-math.inf, -1e30, -100, -1e-20, 0, 1e-20, 100, 1e30, math.inf, math.nan])
    grid = torch.cartesian_prod(values, values, values, values)
    # In float32, PyTorch's sigmoid(-100) is 0, which makes NaN of an infinite candidate.
    expected = [y.float() for y in plain_cell(grid[:, :3].double(), grid[:, 3:].double())]
    torch.testing.assert_close(list(lltm_cell(grid[:, :3], grid[:, 3:])), expected, equal_nan=True)


def test_lltm_module(device):
    module = oneop.nn.LLTM(5, 7)
    assert {name: tensor.shape for name, tensor in module.state_dict().items()} == {
        "weights": (21, 12),
        "bias": (21,),
    }
    x, hidden, cell = torch.randn(3, 5), torch.randn(3, 7), torch.randn(3, 7)
    gates = torch.cat([hidden, x], 1) @ module.weights.T + module.bias
    torch.testing.assert_close(module(x, (hidden, cell)), plain_cell(gates, cell))
