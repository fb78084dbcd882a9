"""What a build read and made, so that no change to any of it is missed.

Ninja alone looks only for inputs that are newer than their outputs. It would miss a file restored
from a backup, a library named in link_flags, and a damaged object.
"""

import dataclasses
import json
from collections.abc import Iterable
from pathlib import Path

Stamp = list[int] | None


def stamp(path: str | Path) -> Stamp:
    """Nothing can change a file, or swap it for another, without changing this."""
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


@dataclasses.dataclass
class Manifest:
    settings: str = ""  # a digest of all that the build was told
    library: str = ""  # the result, or empty if the build failed
    headers: list[str] = dataclasses.field(default_factory=list)  # in the author's folder
    linked: list[str] = dataclasses.field(default_factory=list)
    stamps: dict[str, Stamp] = dataclasses.field(default_factory=dict)
    outputs: dict[str, list[str]] = dataclasses.field(
        default_factory=dict
    )  # that each file affects

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        try:
            return cls(**json.loads(path.read_text()))
        except (OSError, ValueError, TypeError):
            return cls()

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(dataclasses.asdict(self)))

    def changed(self, headers: Iterable[str]) -> list[str]:
        """A new header counts as a change to each that has its name, since it may hide that one."""
        new = {Path(header).name for header in set(headers) - set(self.headers)}
        return [
            path
            for path, recorded in self.stamps.items()
            if stamp(path) != recorded or (new and Path(path).name in new)
        ]
