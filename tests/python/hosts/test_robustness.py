"""Random arguments, many threads, long runs and huge tensors."""

import math
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import BORDERS, INTERPOLATIONS
from support import FLOATS, PIXELS, TILT, node_model, noise, python, run_onnx, same_bits

import oneop
from oneop import ops

seeded = settings(max_examples=150, deadline=None, derandomize=True, database=None)


@st.composite
def strided(draw, shapes, dtypes):
    """A view with its axes in any order, and any of them sliced or repeated."""
    shape, dtype = draw(shapes), draw(st.sampled_from(dtypes))
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.integers(0, 2)) for _ in shape]
    base = noise([max(shape[i] * steps[i], 1) for i in order], dtype)
    strides = [base.stride(order.index(i)) * steps[i] for i in range(len(shape))]
    return base.as_strided(shape, strides)


def shapes(low, high, largest=5):
    return st.lists(st.integers(0, largest), min_size=low, max_size=high)


def expect_like_fake(function, *inputs):
    real, fake = (
        function(*inputs),
        function(
            *(
                torch.empty_strided(
                    tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta"
                )
                for tensor in inputs
            )
        ),
    )
    assert (real.shape, real.dtype) == (fake.shape, fake.dtype)
    assert real.numel() == 0 or real.stride() == fake.stride()
    return real


@seeded
@given(strided(shapes(1, 8, 3), FLOATS), st.integers(-8, 7))
def test_ncrelu_on_any_view(x, dim):
    if not -x.dim() <= dim < x.dim():
        with pytest.raises(ValueError, match="oneop::ncrelu: dim"):
            ops.ncrelu(x, dim)
        return
    assert torch.equal(
        expect_like_fake(lambda tensor: ops.ncrelu(tensor, dim), x), torch.cat([x, x * 0], dim)
    )


wild = st.one_of(st.floats(), st.floats(-3, 3), st.sampled_from([0, 1, -1]))


@seeded
@given(
    strided(shapes(2, 4, 12), PIXELS),
    st.lists(wild, min_size=9, max_size=9),
    shapes(2, 2, 40),
    st.sampled_from(INTERPOLATIONS),
    st.sampled_from(BORDERS),
    st.booleans(),
    st.sampled_from(["nchw", "nhwc"]),
)
def test_warp_on_any_view_and_matrix(image, entries, size, interpolation, border, inverse, layout):
    matrix = torch.tensor(entries, dtype=torch.float64).view(3, 3)

    def warp(*inputs):
        return ops.warp_perspective(*inputs, size, interpolation, border, 1, inverse, layout)

    result = expect_like_fake(warp, image, matrix)
    assert same_bits(result, warp(image.contiguous(), matrix))
    if image.is_floating_point():
        assert ((result > -0.7) & (result < 1.7)).all()  # as far as a cubic overshoots
        result = warp(image.requires_grad_(), matrix)
        (gradient,) = torch.autograd.grad(result, image, torch.ones_like(result))
        # Every output's weights add up to 1, less what the border value takes.
        if border != "constant" and image.dtype in (torch.float32, torch.float64):
            live = (
                ops.warp_perspective(
                    torch.zeros_like(image), matrix, size, interpolation, border, 1, inverse, layout
                )
                == 0
            ).sum()
            assert gradient.sum().item() == pytest.approx(live.item(), rel=1e-3)


def test_sixteen_threads_give_the_single_threaded_bits():
    images, matrix = list(noise((16, 3, 90, 300))), torch.tensor(TILT)
    session = oneop.onnx.session(
        node_model("WarpPerspective", [images[0], matrix]).SerializeToString()
    )
    expected = [ops.warp_perspective(picture, matrix) for picture in images]
    with ThreadPoolExecutor(16) as pool:
        for call in (
            lambda tensor: ops.warp_perspective(tensor, matrix),
            lambda tensor: run_onnx(session, tensor, matrix)[0],
        ):
            assert all(map(same_bits, pool.map(call, images * 8), expected * 8))


LEAKS = """
    import ctypes, sys, numpy, onnxruntime, oneop, torch
    onnxruntime.set_default_logger_severity(4)
    class Usage(ctypes.Structure):
        _fields_ = [(f"field{i}", ctypes.c_size_t) for i in range(10)]
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Usage
    model, calls, sessions = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    session = oneop.onnx.session(model)
    image = numpy.ones((2, 2), "f")
    matrices = [numpy.eye(3 + (i == 0), dtype="f") for i in range(10)]
    def in_torch(i):
        oneop.ops.warp_perspective(image, matrices[i % 10], (2, 2), border="wrap")
    def in_onnxruntime(i):
        session.run(None, {"in0": image, "in1": matrices[i % 10]})
    def new_session(i):
        oneop.onnx.session(model)
    for step, count in ((in_torch, calls), (in_onnxruntime, calls), (new_session, sessions)):
        failures = 0
        for i in range(count):
            if i == count // 5:
                before = mallinfo().field7  # bytes in use
            try:
                step(i)
            except Exception as problem:
                failures += "matrix: expected" in str(problem)
        print(mallinfo().field7 - before, failures)
"""


@pytest.mark.parametrize(
    ("calls", "sessions"), [(50_000, 100), pytest.param(1_000_000, 1000, marks=pytest.mark.large)]
)
def test_memory_stays_flat(calls, sessions, tmp_path):
    model = node_model(
        "WarpPerspective", [(torch.float32, ["h", "w"]), (torch.float32, ["a", "b"])], size=[2, 2]
    )
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    rows = [
        list(map(int, word.split()))
        for word in python(LEAKS, tmp_path / "model.onnx", calls, sessions).stdout.splitlines()
    ]
    assert [failures for _, failures in rows] == [calls // 10, calls // 10, 0]
    assert max(growth for growth, _ in rows) < 100_000


@pytest.mark.large
def test_more_than_2_to_the_31_elements():
    side = math.isqrt(2**31) + 10
    image = (torch.arange(side) % 251).to(torch.uint8).repeat(side, 1)
    image[-1] += 3
    shifted = ops.warp_perspective(
        image, torch.tensor([[1.0, 0, 1], [0, 1, 0], [0, 0, 1]]), border_value=9
    )
    assert torch.equal(shifted[:, 1:], image[:, :-1])
    assert (shifted[:, 0] == 9).all()
    del image, shifted
    x = torch.ones(2**31 + 5, dtype=torch.float16)
    x[-1] = -2
    y = ops.ncrelu(x, 0)
    assert (y[len(x) - 2 : len(x) + 1].tolist(), y[-2:].tolist()) == ([1, 0, 0], [0, -2])
    assert sum(int(tensor.count_nonzero()) for tensor in y.split(2**26)) == len(x)
