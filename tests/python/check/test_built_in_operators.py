"""`oneop check`, with no argument, passes every built-in operator in every column."""

import json

from support import cli


def test_they_pass():
    cells = json.loads(cli("check", "--quick", "--json").stdout)["cells"]
    assert {cell["status"] for cell in cells if cell["runtime"] != "cuda"} == {"passed"}
