"""Runs a command with each @FILE replaced by its flags. Zig cannot read an apostrophe from one."""

import shlex
import subprocess
import sys
from pathlib import Path


def expanded(word: str) -> list[str]:
    if word not in ("@cxx.rsp", "@link.rsp"):
        return [word]
    return shlex.split(Path(word[1:]).read_text("utf-8", "surrogateescape"))


sys.exit(subprocess.call([flag for word in sys.argv[1:] for flag in expanded(word)]))
