"""Outputs whose size depends on the data, in every host and tracer."""

import jax
import numpy
import pytest
import torch
from pieces import library
from places import built
from support import Call, both_exporters, needs_torchscript, run_onnx, uses_check

import oneop
from oneop._hosts.openvino.bridge import own_core

SAMPLES = [
    (torch.arange(len(flags)) + 0.5, torch.tensor(flags, dtype=torch.int32))
    for flags in ([0, 3, 0, 1, 2], [4, 5, 6, 0, 0, 0, 7], [0, 0], [1, 1, 1])
]


def around(chosen):
    """Later steps depend on the size."""

    def model(x, flag):
        values, flags = chosen(x, flag)
        return values * flags, torch.cat([values, x])

    return model


def assert_serves_every_sample(function):
    for sample in SAMPLES:
        expected = around(lambda x, flag: (x[flag != 0], flag[flag != 0]))(*sample)
        assert [y.tolist() for y in function(*sample)] == [y.tolist() for y in expected]


def test_eager():
    assert_serves_every_sample(around(library().chosen))


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_one_compiled_graph(backend):
    torch.compiler.reset()
    compiled = torch.compile(
        around(library().chosen), backend=backend, fullgraph=True, dynamic=True
    )
    compiled(*SAMPLES[0])
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_serves_every_sample(compiled)


def test_a_stored_program(tmp_path):
    shapes = (({0: torch.export.Dim.DYNAMIC},) * 2,)
    program = torch.export.export(Call(around(library().chosen)), SAMPLES[0], dynamic_shapes=shapes)
    torch.export.save(program, tmp_path / "model.pt2")
    assert_serves_every_sample(torch.export.load(tmp_path / "model.pt2").module())


@needs_torchscript
def test_torchscript():
    assert_serves_every_sample(torch.jit.trace(around(library().chosen), SAMPLES[0]))
    assert_serves_every_sample(around(torch.jit.script(library().chosen)))


@both_exporters
def test_onnx_runtime_and_openvino(dynamo, tmp_path):
    options = {"input_names": ["x", "flag"], "dynamic_axes": {"x": {0: "n"}, "flag": {0: "n"}}}
    options = {"dynamic_shapes": (({0: torch.export.Dim.DYNAMIC},) * 2,)} if dynamo else options
    path = tmp_path / "model.onnx"
    oneop.onnx.export(Call(around(library().chosen)), SAMPLES[0], path, dynamo=dynamo, **options)
    assert_serves_every_sample(lambda *sample: run_onnx(path, *sample))
    compiled = own_core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    assert_serves_every_sample(lambda *sample: compiled([x.numpy() for x in sample]).to_tuple())


def test_numpy_is_exact_and_jax_is_padded():
    arrays = [x.numpy() for x in SAMPLES[0]]
    assert [y.tolist() for y in library("numpy").chosen(*arrays)] == [[1.5, 3.5, 4.5], [3, 1, 2]]
    with jax.enable_x64(True):
        padded = [y.tolist() for y in jax.jit(library("jax").chosen)(*arrays)]
    assert padded == [[1.5, 3.5, 4.5, 0, 0], 3, [3, 1, 2, -1, -1]]


@pytest.mark.parametrize("compiled", [False, True])
def test_a_gradient_reaches_the_rows_that_count(compiled):
    first_rows = library().first_rows

    def loss(x, rows):
        return first_rows(x, rows).square().sum()

    function = torch.compile(loss, backend="aot_eager", fullgraph=True) if compiled else loss
    x = torch.randn(5, 3, requires_grad=True)
    for rows in (0, 2, 5):
        (found,) = torch.autograd.grad(function(x, torch.tensor(rows)), x)
        assert torch.equal(found, 8 * x * (torch.arange(5) < rows)[:, None])


def test_a_count_that_no_call_writes_is_zero():
    assert library().first_rows(torch.ones(5, 0), torch.tensor(3)).shape == (0, 0)


@pytest.mark.parametrize("rows", [-1, 6])
def test_a_count_outside_the_bound_is_refused(rows):
    message = f"first_rows: the kernel set count to {rows}, but y has room for 0 to 5"
    with pytest.raises(RuntimeError, match=message):
        library().first_rows(torch.ones(5, 3), torch.tensor(rows))
    with pytest.raises(RuntimeError, match=message):
        library("numpy").first_rows(numpy.ones((5, 3), "f"), numpy.array(rows))


@uses_check
def test_the_check_follows_the_count(cells):
    order = [("chosen", key) for key in ("eager", "compile", "torchscript", "numpy", "jax")]
    assert [cell.status for cell in cells(built("pieces"), order)] == ["passed"] * len(order)
