"""8-bit floats, beside the conversions of ml_dtypes."""

import ml_dtypes
import numpy
import pytest
import torch
from pieces import everywhere, library, outputs
from places import built
from support import uses_check

both_formats = pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])


def rounded(x, name):
    """As floats. e4m3 saturates, where ml_dtypes gives NaN."""
    own = x.clamp(-448, 448) if name == "float8_e4m3fn" else x
    with numpy.errstate(all="ignore"):
        return torch.from_numpy(own.numpy().astype(getattr(ml_dtypes, name)).astype("f"))


def assert_same(found, expected):
    torch.testing.assert_close(found.float(), expected, rtol=0, atol=0, equal_nan=True)
    assert (found.float().signbit() == expected.signbit())[~expected.isnan()].all()


def every_code(name):
    return torch.arange(256).to(torch.uint8).view(getattr(torch, name))


@everywhere
def test_rounding_on_each_side_of_every_tie(way):
    upper = torch.arange(-(2**12), 2**12, dtype=torch.int32) << 19
    x = torch.cat([upper - 1, upper, upper + 1]).view(torch.float32)
    e4m3, e5m2 = outputs(way, "narrow", [x])
    assert_same(e4m3, rounded(x, "float8_e4m3fn"))
    assert_same(e5m2, rounded(x, "float8_e5m2"))


@everywhere
@both_formats
def test_every_code_in_a_formula(way, name):
    scale = torch.tensor([[1], [0.3], [-70]])
    exact = torch.from_numpy(numpy.arange(256, dtype="u1").view(name).astype("f")) * scale
    y, wide = outputs(way, "rescale", [every_code(name), scale])
    assert y.dtype == getattr(torch, name)
    assert_same(wide, exact)
    assert_same(y, rounded(exact, name))


@both_formats
def test_training_through_weights_of_8_bits(name):
    weight = every_code(name)[:100].requires_grad_()
    x = torch.rand(4, 100, requires_grad=True)
    library().weigh(x, weight).sum().backward()
    assert torch.equal(x.grad, weight.float().expand(4, -1))
    assert_same(weight.grad, rounded(x.detach().sum(0), name))


@uses_check
@pytest.mark.parametrize("name", ["narrow", "weigh"])
def test_in_each_host(cells, name):
    order = [(name, key) for key in ("eager", "numpy", "jax", "onnxruntime", "openvino")]
    found = cells(built("pieces"), order)
    assert [cell for cell in found if cell.status != "passed"] == []
