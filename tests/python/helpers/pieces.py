"""Calls the operators of tests/libraries/pieces in each of the ways that their kernels run."""

import math

import derivatives
import pytest
import torch
from places import built

import oneop
from oneop._hosts.torch.mutation import as_tuple

everywhere = pytest.mark.parametrize("way", ["one thread", "three threads", "simulated GPU"])


def library(host="torch"):
    return oneop.load(built("pieces"), host=host)


def outputs(way, name, inputs, attributes=()):
    """All of them, with any padding."""
    library()
    if way == "simulated GPU":
        return tuple(derivatives.simulated_outputs("pieces", name, inputs, attributes))
    before = torch.get_num_threads()
    torch.set_num_threads(1 if way == "one thread" else 3)
    try:
        return as_tuple(getattr(torch.ops.pieces, name)(*inputs, *attributes))
    finally:
        torch.set_num_threads(before)


def awkward(shape, dtype, generator):
    """Values with ties, the dtype's limits, both zeros, and perhaps NaN. They have gaps between."""
    if dtype.is_floating_point:
        special = [math.inf, -math.inf, 0.0, -0.0, *generator.choice([[], [math.nan, -math.nan]])]
        x = (torch.randn(shape, dtype=torch.float64) * 4).round(decimals=generator.choice([0, 12]))
    else:
        special = [torch.iinfo(dtype).min, torch.iinfo(dtype).max, torch.iinfo(dtype).max - 1]
        x = torch.randint(-50 * dtype.is_signed, 50, shape)
    others = torch.tensor(special, dtype=x.dtype)[torch.randint(len(special), shape)]
    x = torch.where(torch.rand(shape) < generator.choice([0, 0.02, 0.9]), others, x)
    return torch.stack([x, x], -1).to(dtype)[..., 0]


def ranking(numbers, descending):
    """Their positions in a stable sort, where NaN is above every number."""
    keys = [(True, 0) if math.isnan(number) else (False, number) for number in numbers]
    return sorted(range(len(keys)), key=keys.__getitem__, reverse=descending)


def best(numbers, largest):
    """The position of the first NaN, or else of the first extreme, or else -1."""
    nans = [place for place, number in enumerate(numbers) if math.isnan(number)]
    return [*nans, *ranking(numbers, largest), -1][0]
