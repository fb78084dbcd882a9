"""What the library's CUDA code shows without being run."""

import re

from support import ROOT, run

import oneop


def test_it_carries_code_for_sm_75_to_sm_90_and_ptx(cuobjdump):
    listing = run(cuobjdump, "--list-elf", "--list-ptx", oneop.library_path()).stdout
    assert set(re.findall(r"sm_\d+\.(?:cubin|ptx)", listing)) == {
        "sm_75.cubin",
        "sm_80.cubin",
        "sm_90.cubin",
        "sm_90.ptx",
    }


def test_no_kernel_spills_registers_on_sm_90(cuobjdump):
    """The build has ptxas fail on a spill. This checks that, and the hot kernels' stacks."""
    assert "--warn-on-spills" in (ROOT / "build" / "wheel" / "compile_commands.json").read_text()
    usage = run(
        cuobjdump, "--dump-resource-usage", "--gpu-architecture", "sm_90", oneop.library_path()
    ).stdout
    kernels = re.findall(r"Function (\S+):\s+REG:\d+ STACK:(\d+)", usage)
    hot = {
        name: int(stack)
        for name, stack in kernels
        if re.search(r"3Map|7Forward|7Scatter|14MatrixPartials", name)
    }
    assert len(hot) >= 16 + 18 + 12 + 12
    assert {name: stack for name, stack in hot.items() if stack > 0} == {}
