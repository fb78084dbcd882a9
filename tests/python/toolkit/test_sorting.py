"""Sorts, prefix sums and compaction. The simulator has no CUB, and runs only the rest."""

import random

import pytest
import torch
from pieces import awkward, everywhere, outputs, ranking

LENGTHS = 0, 1, 2, 4097, 70_001


def lengths(way):
    return LENGTHS[:-1] if "GPU" in way else LENGTHS


@everywhere
@pytest.mark.parametrize(
    "dtype",
    [
        *(torch.float8_e5m2, torch.float16, torch.float32, torch.float64),
        *(torch.uint8, torch.int32, torch.int64),
    ],
)
def test_argsort_is_stable(way, dtype):
    generator = random.Random(str(dtype))
    for length in lengths(way):
        x, descending = awkward([length], dtype, generator), generator.random() < 0.5
        (order,) = outputs(way, "argsort", [x], [descending])
        assert order.tolist() == ranking(x.tolist(), descending)


@everywhere
@pytest.mark.parametrize("dtype", [torch.bool, torch.int32, torch.int64])
def test_prefix_sums_have_64_bits(way, dtype):
    for length in lengths(way):
        x = torch.randint(-(2**40), 2**40, (2 * length,)).relu().to(dtype)[::2]
        assert torch.equal(outputs(way, "running_total", [x])[0], x.long().cumsum(0))


@everywhere
@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_compaction(way, share):
    for length in lengths(way):
        x, flag = torch.randn(length), (torch.rand(length) < share).int() * 256
        values, count, flags = outputs(way, "chosen", [x, flag])
        assert count == flag.count_nonzero()
        assert torch.equal(values[:count], x[flag != 0])
        assert flags.tolist() == [256] * count + [-1] * (length - count)
