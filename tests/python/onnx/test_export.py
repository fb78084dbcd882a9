"""oneop.onnx.export takes what torch.onnx.export takes, and its file means what the model does."""

import stat

import onnx
import pytest
import torch
from support import Call, both_exporters, noise, run_onnx
from torch._higher_order_ops import scan, while_loop

import oneop
from oneop import ops


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def plain_ncrelu(x):
    return torch.cat([x.clamp(min=0), x.clamp(max=0)], 1)


class Difference(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("bias", torch.ones(2, 4))

    def forward(self, first, second):
        return ops.ncrelu(first - 2 * second + self.bias)


def expect_difference(path):
    first, second = torch.randn(2, 2, 4)
    session = oneop.onnx.session(path)
    inputs = [value.name for value in session.get_inputs()]
    given = (second, first) if inputs[0] == "second" else (first, second)
    torch.testing.assert_close(run_onnx(session, *given)[0], plain_ncrelu(first - 2 * second + 1))


@both_exporters
@pytest.mark.parametrize("sharing", ["one tensor", "a view", "the model's buffer"])
def test_examples_that_share_memory_stay_distinct(path, dynamo, sharing):
    model, zero = Difference(), torch.zeros(2, 4)
    other = {"one tensor": zero, "a view": zero.view(2, 4), "the model's buffer": model.bias}
    oneop.onnx.export(model, (zero, other[sharing]), path, dynamo=dynamo)
    expect_difference(path)


@both_exporters
def test_one_zero_for_both_halves_of_a_state(path, dynamo):
    cell, zero = oneop.nn.LLTM(3, 4).requires_grad_(False), torch.zeros(2, 4)
    x, hidden, state = torch.rand(2, 3), torch.rand(2, 4), torch.rand(2, 4)
    oneop.onnx.export(cell, (x, (zero, zero)), path, dynamo=dynamo)
    torch.testing.assert_close(tuple(run_onnx(path, x, hidden, state)), cell(x, (hidden, state)))


@both_exporters
def test_keywords_in_a_last_dict_and_out_of_order(path, dynamo):
    first, second = torch.randn(2, 4), torch.randn(2, 4)
    oneop.onnx.export(Difference(), (first, {"second": second}), path, dynamo=dynamo)
    expect_difference(path)
    keywords = {"second": second, "first": first}
    oneop.onnx.export(Difference(), (), path, kwargs=keywords, dynamo=dynamo)
    expect_difference(path)


def test_a_dynamic_int_input(path):
    x = torch.randn(2, 4)
    shapes = ((None, torch.export.Dim.DYNAMIC),)
    oneop.onnx.export(Call(lambda x, n: ops.ncrelu(x * n)), (x, 3), path, dynamic_shapes=shapes)
    torch.testing.assert_close(run_onnx(path, x, torch.tensor(-5))[0], plain_ncrelu(x * -5))


def fold(ncrelu, x):
    return ncrelu(x).view(2, 2, 4).prod(1) + ncrelu(x)[:, 2:6] - 0.25


CONTROL_FLOW = {
    "cond": lambda f, x: torch.cond(x.sum() > 0, lambda x: f(x), lambda x: f(-x), (x,)),
    "while_loop": lambda f, x: while_loop(
        lambda i, x: i < 3, lambda i, x: (i + 1, fold(f, x)), (torch.tensor(0), x)
    )[1],
    "scan": lambda f, x: scan(
        lambda carry, step: (fold(f, carry + step), carry.clone()), x, torch.stack([x, -x])
    )[0],
}


@pytest.mark.parametrize("flow", CONTROL_FLOW)
def test_portable_export_reaches_into_control_flow(path, flow):
    x = torch.randn(2, 4)
    oneop.onnx.export(Call(lambda x: CONTROL_FLOW[flow](ops.ncrelu, x)), (x,), path, portable=True)
    assert {item.domain for item in onnx.load(path).opset_import} == {""}
    for given in (x, -x):
        expected = CONTROL_FLOW[flow](plain_ncrelu, given)
        torch.testing.assert_close(run_onnx(path, given)[0], expected)


@pytest.mark.parametrize("border", ["constant", "reflect"])
def test_a_portable_warp_of_an_empty_image(path, border):
    image, matrix = noise((2, 3, 8, 8)), torch.eye(3)
    model = Call(ops.warp_perspective, size=(4, 4), border=border, border_value=0.5)
    shapes = (({2: torch.export.Dim.AUTO}, {}),)
    oneop.onnx.export(model, (image, matrix), path, portable=True, dynamic_shapes=shapes)
    assert torch.equal(run_onnx(path, image[:, :, :0], matrix)[0], torch.full((2, 3, 4, 4), 0.5))


def test_writing_over_a_file_follows_a_link_and_keeps_the_mode(path):
    target = path.with_name("v1.onnx")
    target.write_text("old")
    target.chmod(0o640)
    path.symlink_to(target.name)
    oneop.onnx.export(Difference(), (torch.ones(2, 4), torch.ones(2, 4)), path)
    assert path.is_symlink()
    assert stat.S_IMODE(target.stat().st_mode) == 0o640
    expect_difference(target)


@pytest.mark.large
@both_exporters
def test_weights_above_2_gib(path, dynamo):
    class Tables(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.a = torch.nn.Parameter(torch.full((280_000, 1000), -0.5))
            self.b = torch.nn.Parameter(torch.full((280_000, 1000), 1.5))

        def forward(self, rows):
            return ops.ncrelu(self.a[rows] + self.b[rows])

    rows = torch.tensor([1, 279_999])
    oneop.onnx.export(Tables(), (rows,), path, dynamo=dynamo)
    assert torch.equal(run_onnx(path, rows)[0], plain_ncrelu(torch.ones(2, 1000)))


def test_a_failed_export_keeps_its_cause(path):
    with pytest.raises(torch.onnx.OnnxExporterError) as raised:
        oneop.onnx.export(Call(torch.special.bessel_y0), (torch.ones(3),), path)
    assert "bessel_y0" in str(raised.value.__cause__)
