"""`oneop check` and `oneop bench` find inputs for operators whose shapes are coupled."""

import dataclasses
import functools

import pytest
import torch
from places import built
from support import uses_check

import oneop
from oneop._check import bench, bench_case, drawing, hints, solver
from oneop._check import shapes as sampling
from oneop._core.abi import Flag, Kind
from oneop._core.table import Attribute
from oneop._hosts.torch.binding import binding_of

COUPLED = ("attend", "selective_scan", "project", "append")


def binding_named(name, library="coupled"):
    getattr(oneop.load(built(library)), name)
    return binding_of(library, name)


def operator_named(name):
    return binding_named(name).operator


def generated(name, library="coupled", which="spread"):
    binding = binding_named(name, library)
    solutions = getattr(sampling.Sampler(binding.operator, hints.read(binding)), which)()
    return [drawing.blank(binding.operator, solution) for solution in solutions if solution]


calls = functools.cache(generated)


def benchmark(name, library="coupled"):
    binding = binding_named(name, library)
    return bench_case.choose(binding, hints.read(binding))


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


@uses_check
@pytest.mark.parametrize("name", COUPLED)
def test_kernels_match_their_references_without_examples(cells, name):
    (cell,) = cells(built("coupled"), [(name, "eager")])
    assert (cell.status, cell.reason, cell.call) == ("passed", None, None)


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
    assert list(map(str, generated(name))) == list(map(str, calls(name)))


@pytest.mark.parametrize("name", COUPLED)
def test_a_benchmark_is_large_float32_and_has_every_input(name):
    case = benchmark(name)
    assert all(tensor.dtype == torch.float32 and tensor.numel() > 1 for tensor in case.inputs)
    assert 1e5 <= case.size < 3e7


def test_operands_broadcast_in_both_directions():
    assert ranks("mix", "features") == {(a, b) for a in range(6) for b in range(6)}
    pairs = [
        pair for a, b in shapes("mix", "features") for pair in zip(a[::-1], b[::-1], strict=False)
    ]
    assert any(a == 1 < b for a, b in pairs)
    assert any(b == 1 < a for a, b in pairs)
    a, b = benchmark("mix", "features").inputs
    assert a.shape == b.shape


def test_every_axis_is_in_turn_beside_a_vectors_width_and_very_long():
    found = [case.inputs for case in calls("attend", which="lengths")]
    free = [(*value.shape, at.shape[1], at.shape[4]) for value, _, at, _ in found]
    for extents in zip(*free, strict=True):
        assert 70001 in extents
        assert {15, 16, 17} & set(extents)
    assert {15, 16, 17, 63, 64, 65} <= {value.shape[3] for value, *_ in found}


def test_a_benchmark_keeps_small_axes_small():
    value, levels, locations, _ = benchmark("attend").inputs
    assert len(levels) == locations.shape[4] == 4
    assert min(value.shape[3], locations.shape[1]) > 16


def test_a_benchmark_grows_an_example():
    assert benchmark("axpy_beyond_its_example", "mistakes").size > 1e6
    assert benchmark("total_in_another_dtype", "mistakes").size == 16000  # which it may not


def test_a_rule_that_accepts_nothing_ends_the_search():
    assert solver.forms(operator_named("append"), [[0, 1]]) == []


def test_a_free_form_string_keeps_its_default():
    optional = Attribute("label", Kind.STRING, Flag(0), None, (), "mine", -1, 1)
    assert sampling._usual_values(optional) == ["mine"]
    assert sampling._usual_values(dataclasses.replace(optional, flags=Flag.REQUIRED)) == ["text"]


def test_each_float_type_is_timed_when_the_first_input_holds_integers():
    case = benchmark("scatter", "grown")
    swapped = dataclasses.replace(case.operator, inputs=case.operator.inputs[::-1])
    cases = bench._in_each_dtype(case.but(operator=swapped, inputs=case.inputs[::-1]))
    found = {tuple(tensor.dtype for tensor in each.inputs) for each in cases}
    floats = torch.float16, torch.bfloat16, torch.float32, torch.float64
    assert found == {(torch.int64, dtype) for dtype in floats}
