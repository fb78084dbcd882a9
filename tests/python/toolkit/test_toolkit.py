"""What the toolkit gives a user's operators, beyond what the built-in ones use."""

import pickle

import onnx
import pytest
import torch
from support import Call, needs_torchscript, node_model, python, run_onnx, uses_check

import oneop


@uses_check
def test_check_passes_them_all(features, check):
    assert len(check(features)) >= 20


def test_elements_broadcast_and_float_attributes_are_rounded(features):
    a, b = torch.randn(3, 1, dtype=torch.float64), torch.randn(2, 1, 4, dtype=torch.float64)
    rounded = torch.tensor(0.1).item()
    torch.testing.assert_close(
        features.mix(a, b), 0.25 * a + rounded * b * b, rtol=1e-14, atol=1e-14
    )
    with pytest.raises(ValueError, match=r"features::mix: b: expected a shape that broadcasts"):
        features.mix(torch.ones(2), torch.ones(3))
    with pytest.raises(ValueError, match=r"weights: expected 2 numbers, got 1"):
        features.mix(a, b, 1)


def test_autocast_lowers(features):
    with torch.autocast("cpu", torch.bfloat16):
        assert features.mix(torch.ones(2), torch.ones(2).half()).dtype == torch.bfloat16
        assert features.mix(torch.ones(2).double(), torch.ones(2).double()).dtype == torch.float64


def test_optional_arguments_and_filled_outputs(features):
    x = torch.arange(7.0)
    y, marks = features.pool(x, None, 3)
    assert (y.tolist(), marks.tolist()) == ([0, 3, 6], [-7] * 4)
    assert features.pool(x, torch.ones(1), 3, scale=2)[0].tolist() == [1, 7, 13]
    with pytest.raises(ValueError, match="a positive divisor, got 0"):
        features.pool(x, None, 0)


def test_symbolic_arithmetic(features, tmp_path):
    model = Call(lambda x: features.pool(x, None, 3))
    shapes = (({0: torch.export.Dim.DYNAMIC},),)
    program = torch.export.export(model, (torch.zeros(20),), dynamic_shapes=shapes).module()
    oneop.onnx.export(model, (torch.zeros(20),), tmp_path / "m.onnx", dynamic_shapes=shapes)
    for x in (torch.randn(4), torch.randn(31)):
        torch.testing.assert_close(program(x), model(x))
        torch.testing.assert_close(tuple(run_onnx(tmp_path / "m.onnx", x)), model(x))


@needs_torchscript
def test_a_traced_extent_stays_dynamic(features):
    traced = torch.jit.trace(
        Call(lambda x, like: features.pool(x, None, like.shape[0])[0]),
        (torch.ones(9), torch.ones(3)),
    )
    assert traced(torch.arange(9.0), torch.ones(4)).tolist() == [0, 4, 8]


def test_an_input_skipped_by_an_empty_name(features):
    x = torch.arange(4.0)
    model = node_model("Pool", [x], 2, "features", step=2)
    model.graph.node[0].input.append("")
    assert run_onnx(model, x)[0].tolist() == [0, 2]
    with pytest.raises(
        Exception, match="Pool node: features::pool: step: expected an int, got nothing"
    ):
        run_onnx(node_model("Pool", [x], 2, "features"), x)


def test_a_reduction_ignores_the_thread_count(features, threads):
    x, totals = torch.randn(300, 700).T, set()
    for count in (1, 2, 3):
        threads(count)
        totals.add(features.total(x).item())
    (total,) = totals
    assert total == pytest.approx(x.double().sum().item(), abs=1e-2)


def test_a_shape_only_input_is_not_kept(features):
    x = torch.randn(100, 100, requires_grad=True)
    total = features.total(x)
    assert [tensor.untyped_storage().nbytes() for tensor in total.grad_fn.saved_tensors] == [4]
    total.backward()
    assert (x.grad == 1).all()


def test_a_whole_tensor_kernel_overrides_for_some_inputs(features):
    assert features.which(torch.zeros(2)).tolist() == [2, 2]
    assert features.which(torch.zeros(1, 2)).tolist() == [[1, 1]]


def test_an_exception_in_a_thread_reaches_the_caller(features):
    x = torch.zeros(100)
    x[77] = torch.nan
    with pytest.raises(RuntimeError, match="features::which: asked to fail"):
        features.which(x)
    with pytest.raises(Exception, match="features::which: asked to fail"):
        run_onnx(node_model("Which", [x], domain="features"), x)


def test_deterministic_algorithms_are_honoured(features):
    torch.use_deterministic_algorithms(True)
    try:
        with pytest.raises(RuntimeError, match="features::which: deterministic algorithms"):
            features.which(torch.zeros(2))
    finally:
        torch.use_deterministic_algorithms(False)


def test_a_missing_gradient_is_never_silent(features):
    x = torch.ones(3, requires_grad=True)
    attempts = [
        lambda: features.which(x).sum().backward(),
        lambda: torch.func.jvp(features.which, (x.detach(),), (x.detach(),)),
        lambda: torch.func.hessian(features.total)(x),
        lambda: torch.autograd.grad(features.square(x).sum(), x, create_graph=True),
        lambda: (
            torch.autograd.grad(features.total(x) ** 2, x, create_graph=True)[0].sum().backward()
        ),
    ]
    for attempt in attempts:
        with pytest.raises(NotImplementedError, match=r"features::\w+: .* needs a reference"):
            attempt()


def test_torch_func_takes_a_first_derivative_from_a_written_backward(features):
    x = torch.randn(3)
    found = torch.func.grad(lambda own: features.total(own) ** 2)(x)
    torch.testing.assert_close(found, 2 * x.sum().expand(3))


def test_second_order_through_the_backward_operators_reference(features):
    assert torch.autograd.gradgradcheck(
        features.grow, torch.randn(4, dtype=torch.float64, requires_grad=True)
    )


@pytest.mark.parametrize("dynamo", [True, False])
def test_portable_export_needs_a_reference(features, tmp_path, dynamo):
    with pytest.raises(oneop.OneopError, match="features::total: portable=True needs"):
        oneop.onnx.export(
            Call(features.total), torch.ones(3), tmp_path / "m.onnx", portable=True, dynamo=dynamo
        )
    assert not list(tmp_path.iterdir())


def test_a_file_names_its_libraries_and_never_loads_one(features, tmp_path):
    path = tmp_path / "m.onnx"
    oneop.onnx.export(Call(lambda x: oneop.ops.ncrelu(features.grow(x), 0)), torch.ones(3), path)
    assert {item.key: item.value for item in onnx.load(path).metadata_props} == {
        "oneop.libraries": '{"oneop": 1, "features": 1}'
    }
    source = "import oneop, sys; oneop.onnx.session(sys.argv[1], libraries=sys.argv[2:])"
    python(source, path, features._file.path)
    message = python(source, path, check=False).stderr
    assert "needs Grow from the library 'features': pass libraries=" in message


def test_a_library_pickles_and_lists_its_operators(features):
    assert pickle.loads(pickle.dumps(features)) is features
    with pytest.raises(
        AttributeError, match="features has no operator 'nope'; it has affine, grow"
    ):
        features.nope  # noqa: B018
