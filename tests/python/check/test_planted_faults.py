"""`oneop check` names each planted fault, with the smallest call that shows it."""

import json
import re

from places import built
from support import cli, edit


def test_check_finds_planted_faults():
    done = cli("check", "--quick", "--json", built("faults"), check=False)
    assert done.returncode == 1
    failed = {
        cell["operator"]: cell
        for cell in json.loads(done.stdout)["cells"]
        if cell["status"] == "failed"
    }
    expected = {
        "wrong_shape": ("eager", "[50], expected torch.float32 [67]", "float32[67]"),
        "wrong_gradient": ("gradient", "grad_x[0] is", "float32[1]"),
        "wrong_in_part": ("gradient", "grad_x[0] is", "float32[1], float32[1]"),
        "bad_reference": ("eager", "reference.py:10: IndexError", "float32[0]"),
        "unwritten": ("eager", "leaves element 64 of y unwritten", "float32[67]"),
        "overrun": ("eager", "writes past the end of y", "float32[1]"),
        "ignores_strides": ("eager", "y[", "float32[3] strides (2,)"),
        "changes_input": ("eager", "writes to its input x", "float32[1]"),
        "tangled": ("eager", "the work does not split on 'b'", "float32[3, 1]"),
        "crashes": ("eager", "crashed with SIGSEGV", "float32[3]"),
    }
    assert failed.keys() == expected.keys()
    for name, (runtime, reason, call) in expected.items():
        assert (failed[name]["runtime"], failed[name]["call"]) == (
            runtime,
            f"{name}({call})",
        )
        assert reason in failed[name]["reason"]


def test_check_under_sanitizers_catches_a_read_past_an_input(folder):
    assert cli("check", "--sanitize", folder).stdout.count("passed") == 2
    kernel = """template <class T>
  void cpu(const oneop::Context&, oneop::In<T> x, oneop::Out<T> y) const {
    for (int64_t i = 0; i < y.count(); ++i) y.data[i] = element<double>(x.data[i + 1]);
  }
  template <class T>"""
    edit(folder / "square_plus.cc", "template <class T>", kernel)
    edit(folder / "square_plus.cc", 'input("x")', 'input("x").contiguous()')
    report = cli("check", "--sanitize", folder, check=False).stdout
    assert re.search(r"on a read at square_plus.cc:1\d", report), report
