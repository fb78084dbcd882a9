"""Ordinary formulas vectorise, keep their values in any layout, and `bench` names what does not."""

import functools
import random

import pytest
import torch
from places import FIXTURES, ROOT, built
from support import FLOATS, cli, node_model, place_of, run_onnx, same_bits

import oneop
from oneop._build import loops
from oneop._core.project import Project
from oneop._hosts.torch.binding import binding_of

FORMULAS = ROOT / "benchmarks" / "formulas"


line_of = functools.partial(place_of, FIXTURES / "slow" / "slow.cc")


def test_bench_names_the_line_to_blame():
    report = cli("bench", "--quick", FIXTURES / "slow").stdout.splitlines()
    assert sorted(
        line.removeprefix("Not vectorised: ") for line in report if "vectorised" in line
    ) == [
        f"{line_of('the C library')}: it calls the C library's erff. Use oneop::erf",
        f"{line_of('a double constant')}: it calls tanh on a double. Write constants as T(0.5)",
        f"{line_of('as many rounds')}: it has a loop of its own, of a length that varies",
    ]


def test_the_report_never_comes_from_a_compiler_cache(folder, monkeypatch):
    monkeypatch.setenv("CMAKE_CXX_COMPILER_LAUNCHER", "false")
    assert loops.unvectorised(Project.read(folder)) == []


def test_every_formula_and_its_gradient_vectorises():
    for folder in (FORMULAS, FIXTURES / "derived"):
        assert loops.unvectorised(Project.read(folder)) == []


@pytest.mark.xdist_group("formulas")
@pytest.mark.parametrize("dtype", FLOATS)
def test_values_and_bits_in_any_layout_runtime_and_thread_count(dtype, threads):
    library, rng = oneop.load(built("formulas")), random.Random(0)
    for name in dir(library):
        function, binding = getattr(library, name), binding_of("formulas", name)
        attributes = [attribute.default for attribute in binding.operator.attributes]
        for columns in (2, rng.randrange(4, 100, 2), rng.randrange(1024, 3000, 2)):
            shape = (rng.randint(1, 70000 // columns), columns)
            inputs = [
                (3 * torch.randn(shape[port.name in ("weight", "bias") :])).to(dtype)
                for port in binding.operator.inputs
            ]
            threads(1)
            found = function(*inputs)
            (expected,) = binding.reference([x.double() for x in inputs], attributes)
            unit = max(torch.finfo(dtype).eps, 1e-9) if dtype != torch.float32 else 1e-4
            if name not in ("layer_norm", "rms_norm") or columns > 2:  # two near values cancel
                torch.testing.assert_close(found.double(), expected, rtol=unit, atol=unit)
            threads(3)
            strided = [torch.stack([x, x], -1)[..., 0] for x in inputs]
            transposed = [x.t().contiguous().t() for x in inputs]
            model = node_model(binding.operator.onnx_type, inputs, domain="formulas")
            for other in (function(*strided), function(*transposed), *run_onnx(model, *inputs)):
                assert same_bits(other, found), (name, shape)
