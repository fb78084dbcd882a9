"""Authors' formulas, in formulas/, beside the faster of eager PyTorch and torch.compile."""

import functools
import random
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import torch
from matplotlib.figure import Figure
from rows import Row, gradients, race
from torch import Tensor

import oneop
from oneop._hosts.torch.binding import Binding, binding_of
from oneop._hosts.torch.compare import compare

FOLDER = Path(__file__).with_name("formulas")
ROWS = ("rms_norm", "softmax", "layer_norm")
DTYPES = (torch.float32, torch.bfloat16, torch.float16)
SIZES = ("128x4096", "50 MB", "random")


class Case(NamedTuple):
    formula: str
    dtype: torch.dtype
    size: str
    backward: bool

    def __str__(self) -> str:
        dtype = str(self.dtype).removeprefix("torch.")
        return f"formula {self.formula}{' + backward' * self.backward}, {dtype}, {self.size}"

    @property
    def shape(self) -> tuple[int, int]:
        if self.size == "random":  # 100 thousand to 4 million elements, in rows of 16 to 8,192
            rng = random.Random(str(self))
            columns = round(2 ** rng.uniform(4, 13))
            return round(10 ** rng.uniform(5, 6.6) / columns), columns
        return (128 if self.size == "128x4096" else 50_000_000 // 4096 // self.dtype.itemsize), 4096


def _binding(formula: str) -> Binding:
    getattr(oneop.load(FOLDER), formula)
    return binding_of(FOLDER.name, formula)


def cases(threads: int, every_dtype: bool) -> Iterator[Case]:
    """Compiling the peer takes most of the time. So unless `every_dtype`, the dtypes take turns
    across an element-wise formula's sizes and thread counts."""
    for number, formula in enumerate(dir(oneop.load(FOLDER))):
        for backward in (False, True)[: 1 + (_binding(formula).backward is not None)]:
            for turn, size in enumerate(SIZES, number + threads):
                whole = every_dtype or (formula in ROWS and size != "random")
                for dtype in DTYPES if whole else [DTYPES[turn % len(DTYPES)]]:
                    yield Case(formula, dtype, size, backward)


def inputs_for(case: Case, binding: Binding) -> list[Tensor]:
    """A weight or a bias has one value for each column."""
    return [
        (torch.randn(case.shape[port.name in ("weight", "bias") :]) * 2)
        .to(case.dtype)
        .requires_grad_(case.backward)
        for port in binding.operator.inputs
    ]


def measure(case: Case, seconds: float) -> Row:
    binding = _binding(case.formula)
    assert binding.reference is not None
    inputs = inputs_for(case, binding)
    attributes = [attribute.default for attribute in binding.operator.attributes]
    plain = binding.reference.function
    torch.compiler.reset()
    functions = {
        "oneop": getattr(oneop.load(FOLDER), case.formula),
        "eager": plain,
        "compiled": torch.compile(plain, dynamic=False, fullgraph=True),
    }
    calls = {name: functools.partial(f, *inputs, *attributes) for name, f in functions.items()}
    wide = [tensor.detach().float().requires_grad_(case.backward) for tensor in inputs]
    expected: tuple[Tensor, ...] = (plain(*wide, *attributes),)
    if case.backward:
        upstream = torch.randn_like(expected[0], dtype=case.dtype)
        expected = torch.autograd.grad(expected, wide, upstream.float())
        calls = {
            name: functools.partial(gradients, f, inputs, upstream) for name, f in calls.items()
        }
    ours = calls.pop("oneop")
    for found, exact in zip(ours() if case.backward else [ours()], expected, strict=True):
        compare(str(case), found, exact.to(case.dtype), outliers=1e-5)
    note = "x".join(map(str, case.shape)) if case.size == "random" else ""
    return race(str(case), ours, dict(calls), seconds, note)


def summary(rows: dict[tuple[Case, int], Row]) -> str:
    def work(case: Case) -> str:
        if case.backward:
            return "forward plus derived backward"
        return case.formula if case.formula in ROWS else "`element` and `at`, forward"

    lines = [
        f"| Work | Threads | Cases | Geometric mean | {' | '.join(SIZES)} | Slowest case |",
        "|---|--:|--:|--:|--:|--:|--:|---|",
    ]
    for name, count in sorted({(work(case), count) for case, count in rows}):
        group = {case: row for (case, n), row in rows.items() if (work(case), n) == (name, count)}
        parts = [
            [row.ratio for case, row in group.items() if size in ("", case.size)]
            for size in ("", *SIZES)
        ]
        means = " | ".join(
            f"{statistics.geometric_mean(part):.2f}x" if part else "" for part in parts
        )
        worst = min(group.values(), key=lambda row: row.ratio)
        slowest = (
            f"{worst.ratio:.2f}x: {worst.work.removeprefix('formula ').replace(' + backward', '')}"
        )
        lines.append(f"| {name} | {count} | {len(group)} | {means} | {slowest} |")
    return "\n".join(lines)


def chart(rows: dict[tuple[Case, int], Row], path: Path) -> None:
    """A dot for each forward case, and a bar for its formula's geometric mean."""
    ratios: dict[str, list[float]] = {}
    for (case, _), row in rows.items():
        if not case.backward:
            ratios.setdefault(case.formula, []).append(row.ratio)
    means = {name: statistics.geometric_mean(group) for name, group in ratios.items()}
    names = sorted(means, key=lambda name: -means[name])
    figure = Figure(figsize=(9.5, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.bar(names, [means[name] - 1 for name in names], bottom=1, color="#7fa8d6", label="mean")
    dots = [(name, ratio) for name in names for ratio in ratios[name]]
    places, heights = zip(*dots, strict=True)
    axes.scatter(places, heights, s=9, color="#1b3a5c", label="one size and dtype")
    axes.axhline(1, color="black", linewidth=1, label="the faster of eager and torch.compile")
    axes.set(yscale="log", ylabel="oneop's speed-up")
    axes.set_yticks([0.5, 1, 2, 4], ["0.5x", "1x", "2x", "4x"])
    axes.set_xticks(names, names, rotation=30, horizontalalignment="right")
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(frameon=False, ncols=3, loc="outside upper center")
    figure.savefig(path, dpi=90)
