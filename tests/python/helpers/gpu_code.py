"""Which GPUs a library has code for, and how many registers its kernels may take."""

import platform
import re

from support import run

# For sm_90, forward and then backward, in any dtype but float64. Each is the most at which some
# number of blocks still share a multiprocessor: 8 at 32, 6 at 40, 5 at 48, 4 at 64, 3 at 80 and
# 2 at 128. So going over one costs a kernel some of its threads.
REGISTERS = {
    "CausalConv": (40, 64),
    "CrossEntropy": (32, 64),
    "DeformableAttention": (64, 128),
    "DropoutAddNorm": (128, 80),
    "FarthestPoints": (48,),
    "GatedRecurrence": (64, 80),
    "Knn": (64, 128),
    "LltmCell": (32, 64),
    "NearestPoint": (48, 80),
    "PerspectiveTransform": (128,),
    "QuantiseRows": (48,),
    "RoiAlign": (64, 128),
    "ScatterMax": (32, 40),
    "SelectiveScan": (128, 255),
    "SoftDtw": (64,),
    "UpFirDn": (64, 128),
    # The warp's, by their taps along an axis.
    r"Forward<[^<>]*, [12]>": (64,),
    r"Forward<[^<>]*, 4>": (128,),
    r"Scatter<[^<>]*, [12], \w+>": (80,),
    r"Scatter<[^<>]*, 4, \w+>": (128,),
    r"MatrixPartials<[^<>]*, 2>": (128,),
    r"MatrixPartials<[^<>]*, 4>": (255,),
}
OTHER_KERNELS = 48


def architectures(cuobjdump, library):
    listing = run(cuobjdump, "--list-elf", "--list-ptx", library).stdout
    return set(re.findall(r"sm_(\w+\.(?:cubin|ptx))", listing))


def usual_architectures(nvcc):
    """Machine code for each usual GPU, and PTX for the newest."""
    known = re.findall(r"\d+", run(nvcc, "--list-gpu-code").stdout)
    usual = ["75", "80", *["87"] * (platform.machine() == "aarch64"), "90", "100", "120"]
    usual = [number for number in usual if number in known]
    return {*(f"{number}.cubin" for number in usual), f"{usual[-1]}.ptx"}


def kernels_over_budget(cuobjdump, library):
    """Also how many were held to one. CUB's are not ours to tune."""
    usage = run(cuobjdump, "--dump-resource-usage", "--gpu-architecture", "sm_90", library).stdout
    kernels = re.findall(r"Function (.*):\s+REG:(\d+)", run("c++filt", input=usage).stdout)
    held = {name: int(count) for name, count in kernels if not re.search(r"cub::|\bdouble", name)}
    over = {}
    for name, count in held.items():
        own = (most for key, most in REGISTERS.items() if re.search(rf"\b{key}", name))
        budget = next(own, (OTHER_KERNELS,))["::Reversed" in name]
        if count > budget:
            over[name] = f"{count} registers, of {budget}"
    return over, len(held)
