"""Every library that the repository holds. Running this builds them all, side by side."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import oneop
from oneop._build import new

ROOT = Path(__file__).resolve().parents[2]
TEMPLATE = ROOT / "build" / "gpu" / "template"


def load_all():
    if not TEMPLATE.exists():
        new.create(TEMPLATE)
    patterns = (
        "examples/*/*.cc",
        *(f"tests/python/data/{name}/*.cc" for name in ("features", "rows", "derived")),
    )
    sources = [source for pattern in patterns for source in ROOT.glob(pattern)]
    folders = {
        source.parent
        for source in sources
        if "ONEOP_REGISTER" in source.read_text()
        and not source.with_name("CMakeLists.txt").exists()  # those need other libraries
    }
    with ThreadPoolExecutor() as pool:
        return list(pool.map(oneop.load, [oneop.library_path(), TEMPLATE, *sorted(folders)]))


if __name__ == "__main__":
    print("built", ", ".join(library._file.name for library in load_all()))
