"""ctypes and the C headers agree, and a C program calls a library through its table."""

import ctypes
from pathlib import Path

from places import ROOT
from support import run

import oneop
from oneop._core import abi


def test_ctypes_has_the_headers_layout(tmp_path):
    facts = {"ONEOP_MAX_RANK": abi.MAX_RANK, "ONEOP_ABSENT": abi.ABSENT}
    for members in (abi.Kind, abi.Flag, abi.Wiring, abi.Operation):
        facts |= {f"ONEOP_{member.name}": member.value for member in members}
    for name, struct in vars(abi).items():
        if isinstance(struct, type) and issubclass(struct, ctypes.Structure):
            c_name = f"Oneop{name}"
            facts[f"sizeof({c_name})"] = ctypes.sizeof(struct)
            for field, _ in struct._fields_:
                facts[f"offsetof({c_name}, {field})"] = getattr(struct, field).offset
                facts[f"sizeof((({c_name}*)0)->{field})"] = getattr(struct, field).size
    assert len(facts) > 200
    lines = [f'_Static_assert({fact} == {value}, "{fact}");' for fact, value in facts.items()]
    (tmp_path / "layout.c").write_text("\n".join(["#include <oneop/table.h>", *lines]))
    run("cc", "-std=c11", "-pedantic", "-fsyntax-only", f"-I{ROOT}/include", tmp_path / "layout.c")


def test_a_caller_in_c(tmp_path):
    program = tmp_path / "caller"
    run("cc", f"-I{ROOT}/include", Path(__file__).with_name("caller.c"), "-o", program, "-ldl")
    assert run(program, oneop.library_path()).stdout == (
        "version 2\n2 0 0 -3\n1 oneop::ncrelu: dim: expected an axis of x, from -2 to 1, got 7\n"
    )
