"""`oneop check`, with no argument, passes every built-in operator in every column."""

import json

import pytest
from support import cli


def statuses(only):
    cells = json.loads(cli("check", "--quick", "--json", "--only", only).stdout)["cells"]
    return {cell["status"] for cell in cells}


def test_they_pass():
    assert statuses(
        "^(eager|gradient|compile|torchscript|numpy|jax|onnx.*|portable|openvino)$"
    ) == {"passed"}


@pytest.mark.large
def test_they_pass_under_thread_sanitizer():
    """`make test-sanitizers` runs the same kernels so, from C++."""
    assert statuses("^(threads|simulated)$") == {"passed"}
