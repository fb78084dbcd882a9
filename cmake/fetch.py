"""Unpacks part of a conda-forge package: fetch.py FOLDER NAME SPEC PATTERN...

Only the paths that match a pattern are kept, from any "include" on, and the licences, under
licenses/NAME. The build runs this for the headers that CMake does not find installed.
"""

import asyncio
import os
import shutil
import sys
import tempfile
from pathlib import Path

from rattler import Gateway, MatchSpec, Platform, install

PLATFORM = Platform("linux-64")  # the headers are the same everywhere, and this has them all


async def fetch(folder: Path, name: str, spec: str, *kept: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        cache, prefix = Path(scratch, "cache"), Path(scratch, "prefix")
        found = await Gateway().query(
            ["conda-forge"], [PLATFORM], [MatchSpec(spec)], recursive=False
        )
        records = [record for records in found for record in records]
        if not records:
            raise LookupError(f"conda-forge has no {spec} for {PLATFORM}")
        newest = max(records, key=lambda record: (record.version, record.build_number))
        await install([newest], prefix, platform=PLATFORM, cache_dir=cache, show_progress=False)
        for path in (path for pattern in kept for path in prefix.glob(pattern)):
            parts = path.relative_to(prefix).parts
            target = folder.joinpath(*parts[parts.index("include") if "include" in parts else 0 :])
            target.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir():
                shutil.copytree(path, target, dirs_exist_ok=True)
            else:
                shutil.copy(path, target)
        for licences in cache.glob("*/info/licenses"):
            shutil.copytree(licences, folder / "licenses" / name, dirs_exist_ok=True)


if __name__ == "__main__":
    asyncio.run(fetch(Path(sys.argv[1]), *sys.argv[2:]))
    os._exit(0)  # rattler's worker threads can crash an interpreter that is shutting down
