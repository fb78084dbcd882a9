"""`oneop check` and `oneop bench` find inputs for operators whose shapes are coupled."""

import dataclasses
import functools

import pytest
import torch
from places import built

import oneop
from oneop._check import cases, solver
from oneop._check.torch_checks import Checks
from oneop._core.abi import Flag, Kind
from oneop._core.table import Attribute
from oneop._hosts.torch.binding import binding_of

COUPLED = ("attend", "selective_scan", "project", "append")


def operator_named(name, library="coupled"):
    getattr(oneop.load(built(library)), name)
    return binding_of(library, name).operator


@functools.cache
def calls(name, library="coupled"):
    return list(cases.generated(operator_named(name, library)))


def shapes(name, library="coupled"):
    return [
        tuple(None if tensor is None else tuple(tensor.shape) for tensor in case.inputs)
        for case in calls(name, library)
    ]


def ranks(name, library="coupled"):
    return {
        tuple(None if shape is None else len(shape) for shape in call)
        for call in shapes(name, library)
    }


@pytest.mark.parametrize("name", COUPLED)
def test_kernels_match_their_references_without_examples(name):
    function, binding = getattr(oneop.load(built("coupled")), name), binding_of("coupled", name)
    assert Checks(binding, function, cases.for_operator(binding), True, print).eager() < 1e-3


def test_every_combination_of_ranks_and_optional_inputs():
    assert ranks("attend") == {(4, 2, 6, 5)}
    assert ranks("selective_scan") == {
        (3, 2, b, skip, state) for b in (3, 4) for skip in (1, None) for state in (3, None)
    }
    assert ranks("project") == {(2, 3), (3, 3)}


def test_each_free_extent_is_in_turn_empty_one_and_long():
    # B, S, H, D, L, Q, P
    found = [(*value, levels[0], at[1], at[4]) for value, levels, at, _ in shapes("attend")]
    for axis, extents in enumerate(zip(*found, strict=True)):
        assert {1, 33, 67} <= set(extents)
        assert (0 in extents) == (axis != 1)  # the rule refuses an empty S
    assert any(len(set(extents) - {0, 1, 2}) == 7 for extents in found)


def test_divisors_and_products_are_not_only_trivial():
    groups = {(u[1], b[1]) for u, _, b, *_ in shapes("selective_scan") if len(b) == 4}
    assert sum(1 < g < d and g * g != d for d, g in groups) > 5
    assert {8, 40} < {weight[1] for _, weight in shapes("project")}
    assert any(x == (5, 33) for x, _ in shapes("project"))  # 33 is H * D + 1


def test_an_attribute_is_varied_though_the_error_names_an_input():
    assert {case.attributes for case in calls("append")} == {(2,), (3,)}


@pytest.mark.parametrize("name", COUPLED)
def test_every_dtype_has_small_and_large_calls_of_bounded_size(name):
    for dtype in operator_named(name).inputs[0].dtypes:
        typed = [case for case in calls(name) if case.inputs[0].dtype == getattr(torch, dtype)]
        assert min(case.size for case in typed) < 1000
        assert 50_000 < max(case.size for case in typed) < 1_500_000


@pytest.mark.parametrize("name", COUPLED)
def test_the_same_calls_each_time(name):
    assert list(map(str, cases.generated(operator_named(name)))) == list(map(str, calls(name)))


@pytest.mark.parametrize("name", COUPLED)
def test_a_benchmark_is_large_float32_and_has_every_input(name):
    case = next(cases.generated(operator_named(name), cases.BENCHMARK_SHAPES))
    assert all(tensor.dtype == torch.float32 and tensor.numel() > 1 for tensor in case.inputs)
    assert 3e6 <= case.size < 3e7


def test_operands_broadcast_in_both_directions():
    assert ranks("mix", "features") == {(a, b) for a in range(6) for b in range(6)}
    pairs = [
        pair for a, b in shapes("mix", "features") for pair in zip(a[::-1], b[::-1], strict=False)
    ]
    assert any(a == 1 < b for a, b in pairs)
    assert any(b == 1 < a for a, b in pairs)
    case = next(cases.generated(operator_named("mix", "features"), cases.BENCHMARK_SHAPES))
    assert case.inputs[0].shape == case.inputs[1].shape == cases.BENCHMARK_SHAPES[0]


def test_a_rule_that_accepts_nothing_ends_the_search():
    assert solver.forms(operator_named("append"), [[0, 1]]) == []


def test_a_free_form_string_keeps_its_default():
    optional = Attribute("label", Kind.STRING, Flag(0), None, (), "mine", -1, 1)
    assert cases._values(optional) == ["mine"]
    assert cases._values(dataclasses.replace(optional, flags=Flag.REQUIRED)) == ["text"]
