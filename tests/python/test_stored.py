"""Files made by each release still run. Never regenerate one: add a new release's beside it."""

import json

import pytest
import torch
from everything import inputs
from support import DATA, needs_torchscript, run_onnx

import oneop

STORED = DATA / "stored"
every_release = pytest.mark.parametrize("release", [file.stem for file in STORED.glob("*.json")])


def expect_stored(release, outputs):
    expected = json.loads((STORED / f"{release}.json").read_text())
    torch.testing.assert_close(
        list(outputs), [torch.tensor(value) for value in expected["outputs"]], atol=2e-3, rtol=0
    )


@every_release
def test_onnx(release):
    expect_stored(release, run_onnx(STORED / f"{release}.onnx", *inputs()))


@needs_torchscript
@every_release
def test_torchscript(release):
    expect_stored(release, torch.jit.load(STORED / f"{release}.pt")(*inputs()))


@every_release
def test_schemas_only_grow_at_the_end(release):
    for name, schema in json.loads((STORED / f"{release}.json").read_text())["schemas"].items():
        current = getattr(torch.ops.oneop, name).default._schema
        assert current.is_backward_compatible_with(torch._C.parse_schema(schema))
        assert name in oneop.load(oneop.library_path())._file.operators
