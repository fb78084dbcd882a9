"""Builds oneop as a manylinux wheel, by way of a source distribution. The argument is a folder."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from oneop._build import manylinux

ROOT = Path(__file__).resolve().parents[1]
SETTINGS = {
    "build-dir": "build/wheel",  # in the unpacked source, so that a compiler cache knows the paths
    "cmake.define.ONEOP_FETCH_HEADERS": "ON",  # those come with their licences
    "cmake.define.ONEOP_HEADERS": ROOT / "build" / "headers",
}

compiler, folder = manylinux.compiler(), Path(sys.argv[1])
options = ["--no-isolation", *(f"-C{name}={value}" for name, value in SETTINGS.items())]
variables = {"CXX": compiler, "CUDAHOSTCXX": compiler, "CCACHE_BASEDIR": tempfile.gettempdir()}
with tempfile.TemporaryDirectory() as scratch:
    subprocess.run(
        [sys.executable, "-m", "build", *options, "--outdir", scratch, ROOT],
        env=os.environ | variables,
        stdout=sys.stderr,
        check=True,
    )
    print(manylinux.audit(next(Path(scratch).glob("*.whl")), folder))
