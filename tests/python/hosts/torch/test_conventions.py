"""Errors, warnings, threads and pickles behave as they do with PyTorch's own operators."""

import pickle

import pytest
import torch
from support import python

import oneop
from oneop import ops


@pytest.mark.parametrize("call", [ops.warp_perspective, torch.ops.oneop.warp_perspective])
def test_running_out_of_memory(call):
    words = r"oneop::warp_perspective: warped: out of memory for \d+ bytes.*DefaultCPUAllocator"
    with pytest.raises(torch.OutOfMemoryError, match=words):
        call(torch.ones(4, 4), torch.eye(3), [2**24, 2**24])


def test_a_nondeterministic_kernel_warns_if_asked_only_to(features, recwarn, capfd):
    """PyTorch 2.10 prints any warning from torch.ops, and later releases hand it to Python."""
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        assert features.which(torch.ones(2)).tolist() == [2, 2]
    finally:
        torch.use_deterministic_algorithms(False)
    said = capfd.readouterr().err + "".join(str(warning.message) for warning in recwarn)
    assert "features::which does not have a deterministic" in said


def test_only_a_refused_argument_is_an_argument_error(features):
    with pytest.raises(oneop.ArgumentError):
        features.pool(torch.ones(2, 2), None, 1)
    with pytest.raises(RuntimeError, match="asked to fail") as caught:
        features.which(torch.tensor([torch.nan]))
    assert not isinstance(caught.value, oneop.ArgumentError)


def test_a_pickled_function_loads_its_library(features):
    source = """
        import pickle, sys, torch
        print(pickle.loads(bytes.fromhex(sys.argv[1]))(torch.zeros(1)).item())
    """
    assert python(source, pickle.dumps(features.grow).hex()).stdout == "1.0\n"


@pytest.mark.parametrize("isa", ["baseline", "avx2", "avx512"])
def test_every_kernel_runs_in_a_stack_of_128_kb(isa):
    source = """
        import concurrent.futures, itertools, threading, torch
        from oneop import ops
        torch.set_num_threads(1)
        tilt = torch.tensor([[[1, .1, 2.3], [-.1, 1, 1.7], [1e-3, 0, 1]]], requires_grad=True)
        def work():
            done = 0
            for channels, dtype, mode, layout in itertools.product(
                (1, 3, 4, 20), (torch.float16, torch.float32, torch.float64),
                ("nearest", "linear", "cubic"), (torch.channels_last, torch.contiguous_format),
            ):
                x = torch.rand(1, channels, 40, 150).to(dtype, memory_format=layout)
                ops.warp_perspective((x * 255).byte(), tilt.detach(), None, mode)
                x.requires_grad_()
                y = ops.warp_perspective(x, tilt, None, mode, "reflect")
                y = y + ops.warp_crops(x, tilt, torch.tensor([0]), (40, 150), mode).to(dtype)
                gates = ops.ncrelu(y).flatten(0, 2)
                ops.lltm_cell(gates, gates[:, ::3])[0].sum().backward()
                done += 1
            ops.perspective_transform(torch.rand(4, 2), torch.rand(4, 2))
            return done
        threading.stack_size(128 * 1024)
        print(concurrent.futures.ThreadPoolExecutor(1).submit(work).result())
    """
    assert python(source, env={"ONEOP_ISA": isa}).stdout == "72\n"
