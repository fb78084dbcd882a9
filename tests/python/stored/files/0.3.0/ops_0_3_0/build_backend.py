"""Lets pip and `python -m build` build this folder with the oneop that is installed already."""

import os
import shutil
import subprocess
import sys
from pathlib import Path


def _build(*options: str) -> str:
    # pip hides the installed packages from a build by setting these.
    hidden = ("PYTHONPATH", "PYTHONNOUSERSITE")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    oneop = shutil.which("oneop", path=Path(sys.executable).parent) or shutil.which("oneop")
    if oneop is None:
        sys.exit("oneop is not on the PATH: activate the environment that has it")
    written = subprocess.check_output([oneop, "build", ".", *options], env=environment, text=True)
    return Path(written.strip()).name


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    return _build("--wheel", wheel_directory)


def build_editable(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    return _build("--wheel", wheel_directory, "--editable")


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    return _build("--sdist", sdist_directory)
