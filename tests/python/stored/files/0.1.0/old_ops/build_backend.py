"""Lets `pip install .` build this folder with the oneop that is installed already."""

import os
import shutil
import subprocess
import sys
from pathlib import Path


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    # pip hides the installed packages from a build by setting these.
    hidden = ("PYTHONPATH", "PYTHONNOUSERSITE")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    beside = shutil.which("oneop", path=Path(sys.executable).parent)
    command = [beside or "oneop", "build", ".", "--wheel", wheel_directory]
    written = subprocess.check_output(command, env=environment, text=True)
    return Path(written.strip()).name
