"""The library in a folder's own `build/`, and the options with which it was made."""

import dataclasses
import json
from pathlib import Path

from oneop._build import build, folder, manylinux
from oneop._core import system
from oneop._core.platforms import PLATFORMS, Platform
from oneop._core.project import Project
from oneop._core.toolchain import Toolchain, find_nvcc
from oneop._errors import BuildError


@dataclasses.dataclass(frozen=True)
class Options:
    """Those of `oneop build` that change the library."""

    cuda: bool
    debug: bool = False
    manylinux: bool = False
    sdks: dict[str, str] = dataclasses.field(default_factory=dict)  # each host's headers
    platform: str | None = None

    def portable_platform(self) -> Platform | None:
        """The one on any of whose machines the library is to run."""
        name = self.platform or (system.PLATFORM if self.manylinux else None)
        return PLATFORMS[name] if name else None

    def toolchain(self) -> Toolchain:
        variant = "debug" if self.debug else "release"
        # nvcc cannot work with Zig, and builds for its own machine's kind.
        is_own_linux = system.IS_LINUX and self.platform == system.PLATFORM
        if self.platform and not (is_own_linux and self.cuda and find_nvcc()):
            if self.sdks:
                raise BuildError(
                    f"--{next(iter(self.sdks))} needs CUDA kernels, which this build for "
                    f"{self.platform} would lack"
                )
            zig = Toolchain.zig(PLATFORMS[self.platform], variant)
            return dataclasses.replace(zig, wants_cuda=is_own_linux and self.cuda)
        sdks = {host: Path(path) for host, path in self.sdks.items()}
        found = Toolchain.find(self.cuda, variant, **sdks)
        return manylinux.toolchain(found) if self.manylinux or self.platform else found


def write(project: Project, options: Options, target: Path, force: bool = False) -> None:
    toolchain = options.toolchain()
    build.copy(build.build(project, toolchain, force), target)
    commands = folder.compile_commands(project, build.entry_of(project, toolchain))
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
