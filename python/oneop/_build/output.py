"""What `oneop build` leaves for its user: a library or a wheel.

`given` is the project's folder as the user named it, so that a printed path is as short as theirs.
"""

import dataclasses
import json
import os
from pathlib import Path

from oneop._build import build, folder, manylinux, wheel
from oneop._core import system
from oneop._core.files import LibraryFile, library_name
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


def _own_folder(given: Path | None) -> Path:
    return (given or Path()) / "build"


def write(project: Project, options: Options, given: Path | None, force: bool = False) -> Path:
    """Into the project's own `build/`, with the options for refresh() and the flags for editors."""
    toolchain = options.toolchain()
    target = _own_folder(given) / toolchain.file_name(project.name)
    build.copy(build.build(project, toolchain, force), target)
    commands = folder.compile_commands(project, build.entry_of(project, toolchain))
    target.with_name("compile_commands.json").write_text(commands)
    target.with_name("options.json").write_text(json.dumps(dataclasses.asdict(options)))
    return target


def refresh(project: Project, given: Path, usual: Options) -> None:
    """Brings that library up to date if there is one, so that it has the checked code."""
    record = _own_folder(given) / "options.json"
    if not record.with_name(library_name(project.name)).exists():
        return
    try:
        options = Options(**json.loads(record.read_text())) if record.exists() else usual
    except (ValueError, TypeError):
        raise BuildError(f"{record} is damaged: run `oneop build` again") from None
    write(project, options, given)


def write_copy(
    project: Project, options: Options, given: Path | None, out: str | None, force: bool
) -> Path:
    """The library alone. `out` is a file or a folder, by default the platform's in `build/`."""
    toolchain = options.toolchain()
    library = build.build(project, toolchain, force)
    if not toolchain.runs_here:
        build.try_here(project)
    place = out or f"{_own_folder(given) / (options.platform or '')}{os.sep}"
    is_folder = Path(place).is_dir() or place.endswith(("/", os.sep))
    target = Path(place, library.name) if is_folder else Path(place)
    build.copy(library, target)
    return target


def write_wheel(
    project: Project, options: Options, destination: Path, editable: bool, force: bool
) -> Path:
    toolchain = options.toolchain()
    library = build.build(project, toolchain, force)
    # The wheel's stubs come from the table, which only a build for this machine can show.
    loadable = library if toolchain.runs_here else build.build(project, Toolchain.find(cuda=False))
    platform = options.portable_platform() or toolchain.zig_platform
    return wheel.pack(project, library, LibraryFile(loadable), destination, platform, editable)
