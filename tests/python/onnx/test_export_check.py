"""Export refuses a file that would be right only for its examples, or only on its first call."""

import pytest
import torch
from places import built
from support import Call, both_exporters, run_onnx

import oneop
from oneop import ops


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def dynamic(dynamo, *axes):
    """The options that make this axis of each input dynamic."""
    if dynamo:
        return {"dynamic_shapes": (tuple({axis: torch.export.Dim.DYNAMIC} for axis in axes),)}
    names = [f"x{i}" for i in range(len(axes))]
    free = {name: [axis] for name, axis in zip(names, axes, strict=True)}
    return {"dynamo": False, "input_names": names, "dynamic_axes": free}


@both_exporters
def test_a_size_that_became_a_number_is_found(path, dynamo):
    def model(x, y):  # the default exporter leaves an assertion on the sum, which ONNX drops
        return ops.ncrelu(x + y) / int(x.shape[0] + x.shape[1] * x.shape[0] // 3)

    example = torch.rand(6, 2), torch.rand(6, 2)
    with pytest.raises(
        oneop.OneopError, match=r"differs from PyTorch at other sizes, .*Leave that"
    ):
        oneop.onnx.export(Call(model), example, path, **dynamic(dynamo, 0, 0))
    assert not path.exists()


@both_exporters
def test_sizes_that_the_model_refuses_are_passed_over(path, dynamo):
    table = torch.nn.Embedding(4, 2)

    def model(x):
        return ops.ncrelu(x + table(torch.arange(x.shape[0])))

    wrapped = Call(model)
    wrapped.table = table
    oneop.onnx.export(wrapped, torch.rand(4, 2), path, **dynamic(dynamo, 0))
    x = torch.rand(3, 2)
    torch.testing.assert_close(run_onnx(path, x)[0], model(x))


class Counting(torch.nn.Module):
    def __init__(self, way):
        super().__init__()
        self.way, self.write_cache = way, oneop.load(built("kv_cache")).write_cache
        if way == "parameter":
            self.total = torch.nn.Parameter(torch.ones(1, 1, 1, 2), requires_grad=False)
        else:
            self.register_buffer("total", torch.ones(1, 1, 1, 2))

    def forward(self, x):
        if self.way in ("operator", "parameter"):
            self.write_cache(self.total, self.total + x, 0)
        elif self.way == "in place":
            self.total.add_(x)
        else:
            self.total = self.total + x
        return self.total * 2


@both_exporters
@pytest.mark.parametrize("way", ["operator", "parameter", "in place", "assigned"])
def test_a_written_buffer_is_refused_and_left_as_it_was(path, dynamo, way):
    model = Counting(way)
    buffer = model.total
    with pytest.raises(oneop.OneopError, match="writes to its own total"):
        oneop.onnx.export(model, torch.ones(2), path, dynamo=dynamo, check=False)
    assert model.total is buffer
    assert buffer.flatten().tolist() == [1, 1]


@both_exporters
def test_state_in_a_plain_attribute_is_refused(path, dynamo):
    model = Call(lambda x: setattr(model, "last", model.last + x) or ops.ncrelu(model.last))
    model.last = before = torch.zeros(1, 2)
    with pytest.raises(oneop.OneopError, match="on a second call"):
        oneop.onnx.export(model, torch.ones(1, 2), path, dynamo=dynamo)
    assert model.last is before


@both_exporters
def test_a_table_that_the_model_fills_is_left_empty(path, dynamo):
    model = Call(lambda x: ops.ncrelu(x * model.tables.setdefault("w", torch.arange(2.0))))
    model.tables = {}
    oneop.onnx.export(model, torch.ones(1, 2), path, dynamo=dynamo)
    assert model.tables == {}
    assert run_onnx(path, torch.full((1, 2), 3.0))[0].tolist() == [[0, 3, 0, 0]]
