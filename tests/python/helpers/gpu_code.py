"""Which GPUs a library has code for."""

import platform
import re

from support import run


def architectures(cuobjdump, library):
    listing = run(cuobjdump, "--list-elf", "--list-ptx", library).stdout
    return set(re.findall(r"sm_(\w+\.(?:cubin|ptx))", listing))


def usual_architectures(nvcc):
    """Machine code for each usual GPU, and PTX for the newest."""
    known = re.findall(r"\d+", run(nvcc, "--list-gpu-code").stdout)
    usual = ["75", "80", *["87"] * (platform.machine() == "aarch64"), "90", "100", "120"]
    usual = [number for number in usual if number in known]
    return {*(f"{number}.cubin" for number in usual), f"{usual[-1]}.ptx"}
