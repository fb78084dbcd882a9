"""Unpacks conda-forge packages for their headers: fetch_headers.py FOLDER NAME...

The build runs this for whatever CMake does not find installed. To build with no network, run it
beforehand and put FOLDER in the CMAKE_PREFIX_PATH environment variable.
"""

import asyncio
import os
import shutil
import sys
import tempfile
from pathlib import Path

from rattler import Gateway, MatchSpec, Platform, install

# The oldest supported releases, so that the hosts cannot use anything newer by accident.
PACKAGES = {
    "highway": "libhwy 1.4.*",
    "onnxruntime": "onnxruntime-cpp 1.20.1 *cpu",
    "onnxruntime-library": "onnxruntime-cpp 1.20.1 *cpu",
    "torch": "libtorch 2.10.* cpu_generic*",
    "gtest": "gtest 1.*",
}
# What is kept of each. The rest is hundreds of megabytes that the build never reads.
KEPT = {
    "highway": ("include",),
    "onnxruntime": ("include",),
    "onnxruntime-library": ("include", "lib/libonnxruntime.so*"),  # for the C++ example
    "torch": (
        "include/torch/csrc/stable",
        "include/torch/csrc/inductor/aoti_torch/c",
        "include/torch/headeronly",
    ),
    "gtest": ("include", "lib/libgtest*", "lib/cmake/GTest"),
}


async def fetch(folder: Path, name: str) -> None:
    spec = MatchSpec(PACKAGES[name])
    with tempfile.TemporaryDirectory() as scratch:
        cache, prefix = Path(scratch, "cache"), Path(scratch, "prefix")
        found = await Gateway().query(
            ["conda-forge"], [Platform.current()], [spec], recursive=False
        )
        records = [record for records in found for record in records]
        if not records:
            raise LookupError(f"conda-forge has no {spec} for {Platform.current()}")
        newest = max(records, key=lambda record: (record.version, record.build_number))
        await install([newest], prefix, cache_dir=cache, show_progress=False)
        for path in (path for pattern in KEPT[name] for path in prefix.glob(pattern)):
            target = folder / path.relative_to(prefix)
            target.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir():
                shutil.copytree(path, target, dirs_exist_ok=True)
            else:
                shutil.copy(path, target)
        for licences in cache.glob("*/info/licenses"):
            shutil.copytree(licences, folder / "licenses" / name, dirs_exist_ok=True)


def main() -> None:
    folder, *names = sys.argv[1:]
    for name in names:
        asyncio.run(fetch(Path(folder), name))
    os._exit(0)  # rattler's worker threads can crash an interpreter that is shutting down


if __name__ == "__main__":
    main()
