"""Random numbers are Philox's, however they are drawn."""

import random

import derivatives
import philox
import pytest
import torch
from derivatives import assert_agree
from pieces import everywhere, library, outputs


def test_the_oracle_gives_the_answers_that_its_authors_publish():
    ones = 0xFFFFFFFF
    assert philox.block([0] * 4, [0] * 2) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)
    assert philox.block([ones] * 4, [ones] * 2) == (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)


@everywhere
def test_the_bits_of_any_seed_stream_and_index(way):
    generator = random.Random(0)
    for first in (0, 1, 2, 3, -9, 2**32 - 7, 2**34 - 7, 2**62 + 1):
        seed, stream = (generator.randrange(-(2**63), 2**63) for _ in range(2))
        index = [first, *(generator.randrange(-(2**63), 2**63) for _ in range(first % 150))]
        found = outputs(way, "draw", [torch.tensor(seed), torch.tensor(index)], [stream])
        drawn = range(first, first + len(index)), index, [first] * len(index)
        expected = [[philox.bits(seed, own, stream) for own in indices] for indices in drawn]
        assert [y.tolist() for y in found] == expected


@pytest.mark.parametrize("shape", [(1, 1), (3, 37), (2, 200)])
def test_derivatives_draw_the_same_again(shape):
    inputs = [torch.randn(shape, dtype=torch.float64), torch.tensor(5)]
    noise = torch.tensor(philox.uniform(5, inputs[0].numel())).view(shape)

    def oracle(x, _seed):
        return x * x * noise

    assert_agree([library().jitter(*inputs)], [oracle(*inputs)])
    for order in (derivatives.gradients, derivatives.tangents, derivatives.second_derivatives):
        assert_agree(order(library().jitter, inputs), order(oracle, inputs))
    derivatives.assert_simulated_agree("pieces", "jitter", oracle, inputs)
