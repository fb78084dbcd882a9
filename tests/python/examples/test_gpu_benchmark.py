"""A GPU is rarely at hand, so its benchmark must be known to run. This times nothing."""

import re
import sys

from places import ROOT, built
from support import run

import oneop


def test_it_checks_every_built_in_and_gallery_operator():
    program = sys.executable, ROOT / "benchmarks" / "gpu.py", "--cpu", "--scale=0.02"
    environment = {"BUILT_LIBRARIES": str(built("gallery").parent), "OMP_NUM_THREADS": "1"}
    table = run(*program, "built-in", "warps", "gallery", env=environment).stdout
    files = [oneop.load(path)._file for path in (oneop.library_path(), built("gallery"))]
    expected = {op.name for file in files for op in file.forward_operators}
    assert set(re.findall(r"(?m)^\| ([a-z_]+),", table)) == expected
    trained = {op.backward_of for file in files for op in file.operators.values()} & expected
    assert set(re.findall(r"(?m)^\| ([a-z_]+) \+ backward", table)) >= trained
