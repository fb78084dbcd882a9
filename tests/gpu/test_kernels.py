"""Every CUDA kernel against its oracle. `make test-gpu` also runs this under compute-sanitizer."""

import os

import pytest
import torch
from libraries import load_all
from support import TILT

from oneop import ops
from oneop._check.cuda import cuda
from oneop._check.exam import Exam
from oneop._hosts.torch.binding import binding_of

LIBRARIES = {library._file.name: library for library in load_all()}
OPERATORS = [
    operator
    for library in LIBRARIES.values()
    for operator in library._file.forward_operators
    if "cuda" in operator.devices
]
MAX_GRID = 1 << 18  # cuda::kMaxGrid


@pytest.fixture(params=[False, True], ids=["fast", "deterministic"])
def mode(request):
    torch.use_deterministic_algorithms(request.param)
    yield request.param
    torch.use_deterministic_algorithms(False)


def test_the_build_has_the_kernels():
    names = {operator.qualified_name for operator in OPERATORS}
    assert names >= {f"oneop::{name}" for name in dir(LIBRARIES["oneop"])}
    assert names >= {"template::square_plus", "rms_norm::rms_norm", "cuda_softmax::softmax"}


@pytest.mark.parametrize("operator", OPERATORS, ids=lambda operator: operator.qualified_name)
def test_against_the_oracle(operator):
    """Forward and backward, in every dtype and with strides, between fences."""
    function = getattr(LIBRARIES[operator.library], operator.name)
    binding = binding_of(operator.library, operator.name)
    exam = Exam(binding, function)
    calls = list(exam.cases())
    if os.environ.get("ONEOP_FEW_CASES"):  # a sanitizer makes each launch slow
        calls = calls[:: -max(len(calls) // 24, 1)]
    assert cuda(exam, calls) <= 1


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("interpolation", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("border", ["constant", "reflect"])
def test_a_warp_with_many_tiles_in_each_block(mode, dtype, interpolation, border):
    # Positions are multiples of 1/128 that avoid ties, where the devices may round differently.
    matrix = torch.tensor([[0.875, 0.375, -3 + 2**-7], [-0.25, 1.125, 2 + 2**-7], [0, 0, 1]])
    image, upstream = torch.rand(2, 25, 2, 403, 421).to(dtype)

    def results(device):
        leaves = [tensor.to(device).requires_grad_() for tensor in (image.clone(), matrix.clone())]
        out = ops.warp_perspective(*leaves, None, interpolation, border, inverse=True)
        return out, *torch.autograd.grad(out, leaves, upstream.to(device))

    for got, expected in zip(results("cuda"), results("cpu"), strict=True):
        scale = expected.abs().max().item()
        limit = scale * (2e-3 if dtype == torch.float16 else 1e-4)
        torch.testing.assert_close(got.cpu(), expected, atol=limit, rtol=0)


def test_more_elements_than_one_grid_takes():
    x = torch.randn(1, MAX_GRID * 256 * 8 + 1001, dtype=torch.float16, device="cuda")
    positive, negative = ops.ncrelu(x).chunk(2, 1)
    assert torch.equal(positive, x.clamp(min=0))
    assert torch.equal(negative, x.clamp(max=0))


def test_more_matrices_than_one_grid_takes(mode):
    images = torch.rand(MAX_GRID + 3, 1, 2, 3)
    matrices = torch.tensor(TILT).repeat(len(images), 1, 1)
    backward = torch.ops.oneop.warp_perspective_backward
    got = backward(images.cuda(), images.cuda(), matrices.cuda())
    expected = backward(images, images, matrices)
    torch.testing.assert_close(got, expected, atol=1e-4, rtol=1e-4, check_device=False)
