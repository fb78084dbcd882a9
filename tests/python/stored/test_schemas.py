"""The built-in operators take whatever each release's took, in the same order."""

import json

import pytest
import torch
from places import STORED

import oneop

RELEASES = sorted(path.name for path in STORED.iterdir() if path.is_dir())


@pytest.mark.parametrize("release", RELEASES)
def test_schemas_only_grow_at_the_end(release):
    operators = oneop.load(oneop.library_path())._file.operators
    schemas = json.loads((STORED / release / "schemas.json").read_text())
    assert len(schemas) >= 6
    for name, schema in schemas.items():
        assert name in operators
        current = getattr(torch.ops.oneop, name).default._schema
        assert current.is_backward_compatible_with(torch._C.parse_schema(schema)), name
