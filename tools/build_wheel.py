"""Builds oneop as a manylinux wheel, by way of a source distribution. The argument is a folder."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from oneop._build import manylinux

ROOT = Path(__file__).resolve().parents[1]

compiler, folder = manylinux.compiler(), Path(sys.argv[1])
with tempfile.TemporaryDirectory() as scratch:
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "--outdir", scratch, ROOT],
        env=os.environ | {"CXX": compiler, "CUDAHOSTCXX": compiler},
        stdout=sys.stderr,
        check=True,
    )
    print(manylinux.audit(next(Path(scratch).glob("*.whl")), folder))
