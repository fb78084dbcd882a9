"""The library in a folder's own `build/`, and the options with which it was made."""

import dataclasses
import json
from pathlib import Path

from oneop._build import build, cmake, manylinux
from oneop._core import cache
from oneop._core.project import Project
from oneop._core.toolchain import Toolchain
from oneop._errors import BuildError


@dataclasses.dataclass(frozen=True)
class Options:
    """Those of `oneop build` that change the library."""

    cuda: bool
    debug: bool = False
    manylinux: bool = False
    sdks: dict[str, str] = dataclasses.field(default_factory=dict)  # each host's headers

    def toolchain(self) -> Toolchain:
        sdks = {host: Path(folder) for host, folder in self.sdks.items()}
        found = Toolchain.find(self.cuda, "debug" if self.debug else "release", **sdks)
        return manylinux.toolchain(found) if self.manylinux else found


def write(project: Project, options: Options, target: Path, force: bool = False) -> None:
    toolchain = options.toolchain()
    cache.place(build.build(project, toolchain, force), target)
    commands = cmake.compile_commands(project, build.entry_of(project, toolchain))
    target.with_name("compile_commands.json").write_text(commands)
    target.with_name("options.json").write_text(json.dumps(dataclasses.asdict(options)))


def refresh(project: Project, target: Path, usual: Options) -> None:
    """Brings the library up to date if there is one, so that it holds the code that was checked."""
    record = target.with_name("options.json")
    if not target.exists():
        return
    try:
        options = Options(**json.loads(record.read_text())) if record.exists() else usual
    except (ValueError, TypeError):
        raise BuildError(f"{record} is damaged: run `oneop build` again") from None
    write(project, options, target)
