"""Where the tests find things. This imports no runtime."""

from pathlib import Path

from oneop._core.files import PACKAGE

ROOT = Path(__file__).resolve().parents[3]
FIXTURES = ROOT / "tests" / "libraries"
STORED = ROOT / "tests" / "python" / "stored" / "files"
# In a checkout, the package's library is a link into the tree that built it.
BUILD = (PACKAGE / "lib" / "liboneop.so").resolve().parent


def built(name):
    """One of the libraries that tests/libraries/CMakeLists.txt lists."""
    path = BUILD / "tests" / "libraries" / f"lib{name}.so"
    assert path.exists(), f"{path} is missing: run `make install`"
    return path
