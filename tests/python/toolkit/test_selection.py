"""Shared extremes, a team's searches and scratch, beside plain Python and float64 autograd."""

import bisect
import random

import derivatives
import pytest
import torch
from derivatives import assert_agree, gradients
from pieces import awkward, best, everywhere, library, outputs, ranking

WIDE = [torch.float32, torch.float64, torch.int32, torch.int64]


def sizes(generator, *most):
    return [round(high ** generator.random()) - 1 for high in most]


@everywhere
@pytest.mark.parametrize("dtype", [torch.bfloat16, *WIDE])
def test_the_best_offer_wins(way, dtype):
    generator = random.Random(0)
    for _ in range(10):
        count, size = sizes(generator, 3000 if "GPU" in way else 100_000, 100)
        x, place = awkward([count], dtype, generator), torch.randint(-1, size + 2, (count,))
        number = (torch.randperm(count) - 2) * generator.choice([1, 2**31 // (count + 1)])
        offers = {own: [] for own in range(-1, size + 2)}
        for own, *offer in zip(place.tolist(), number.tolist(), x.tolist(), strict=True):
            offers[own] += [offer] * (offer[0] >= 0)
        found = outputs(way, "extremes", [x, place, number], [size])
        for largest, (values, winners) in ((True, found[:2]), (False, found[2:])):
            rows = [sorted(offers[own]) for own in range(size)]
            won = [row[best([v for _, v in row], largest)] if row else (-1, 0) for row in rows]
            assert winners.tolist() == [number for number, _ in won]
            expected = torch.tensor([value for _, value in won], dtype=dtype)
            torch.testing.assert_close(values, expected, rtol=0, atol=0, equal_nan=True)


def test_a_number_past_the_limit_is_refused():
    x, place = torch.ones(1), torch.zeros(1, dtype=torch.int64)
    assert library().extremes(x, place, place + 2**31 - 2, 1)[1].item() == 2**31 - 2
    with pytest.raises(RuntimeError, match=r"pieces::extremes: .*must be below 2\^31 - 1"):
        library().extremes(x, place, place + 2**31 - 1, 1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_gradient_goes_to_the_winner(dtype, threads):
    def oracle(x, weight):
        return *(x * weight[:, None]).min(0), x.square().sum(0)

    generator = random.Random(1)
    for count in (1, 3, 1, 3, 1, 3):
        threads(count)
        rows, columns = (size + 1 for size in sizes(generator, 300, 200))
        x, weight = torch.randint(-4, 5, (rows, columns)), torch.randint(1, 3, (rows,))  # with ties
        inputs = [x.to(dtype), weight.to(dtype)]
        assert_agree(library().column_minima(*inputs), oracle(*inputs))
        assert_agree(gradients(library().column_minima, inputs), gradients(oracle, inputs), 1e-5)
        derivatives.assert_simulated_agree(
            "pieces", "column_minima", oracle, inputs, (), count == 1, 1e-5
        )


@everywhere
@pytest.mark.parametrize("dtype", [torch.float16, *WIDE])
def test_searches(way, dtype):
    generator = random.Random(2)
    for _ in range(4 if "GPU" in way else 20):
        columns, k = sizes(generator, 5000, 30 if "GPU" in way else 600)
        x = awkward([3, columns], dtype, generator)
        most, least, largest, smallest = outputs(way, "search", [x], [k])
        for descending, first, several in ((True, most, largest), (False, least, smallest)):
            assert first.tolist() == [best(row, descending) for row in x.tolist()]
            padded = [ranking(row, descending) + [-1] * k for row in x.tolist()]
            assert several.tolist() == [row[:k] for row in padded]


@everywhere
def test_when_one_lane_has_all_the_best(way):
    x = torch.rand(1, 4096)
    x[:, ::256] += 2
    assert torch.equal(outputs(way, "search", [x], [20])[2], x.topk(20).indices)


@pytest.mark.parametrize(("columns", "k"), [(1, 1), (7, 0), (7, 7), (45, 3), (700, 9)])
def test_each_order_of_derivative_through_a_search(columns, k):
    def oracle(x):
        values, places = x.topk(k)
        pairs = values + torch.nn.functional.pad(x, (0, 1)).gather(1, places + 1)
        scale = x.min(1, keepdim=True).values / x.square().sum(1, keepdim=True)
        last = values[:, -1] if k else x[:, 0]
        return pairs * scale / 2 ** torch.arange(k), values.sum(1) * x.sum(1) * last

    inputs = [torch.randn(2, columns, dtype=torch.float64)]
    for order in (gradients, derivatives.tangents, derivatives.second_derivatives):
        assert_agree(order(lambda x: library().leaders(x, k), inputs), order(oracle, inputs))
    derivatives.assert_simulated_agree("pieces", "leaders", oracle, inputs, [k])


@everywhere
@pytest.mark.parametrize("shape", [(0, 5), (4, 0), (700, 31), (2, 400)])
def test_each_call_has_its_own_scratch(way, shape):
    def by_patience(row):
        piles = []
        for number in row:
            place = bisect.bisect_left(piles, number)
            piles[place : place + 1] = [number]
        return len(piles)

    x = torch.randn(shape)
    assert outputs(way, "longest_rise", [x], [300])[0].tolist() == [
        by_patience(row[:300]) for row in x.tolist()
    ]


def test_scratch_of_a_negative_size_is_refused():
    with pytest.raises(ValueError, match="longest_rise: window: expected"):
        library().longest_rise(torch.ones(1, 1), -1)
