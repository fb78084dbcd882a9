"""Times the operators of examples/gallery and more_loops beside their best peers."""

import functools
import itertools
import statistics
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gallery_loops
import gallery_selection
import torch
from problem import Function, Problem, Sizes, kernel_of, reference_of
from rows import Row, gradients, race
from torch import Tensor

from oneop._hosts.torch.compare import compare

DRAWS = 4
DTYPES = (torch.float32, torch.bfloat16)
PROBLEMS = (*gallery_loops.GALLERY, *gallery_loops.MORE, *gallery_selection.GALLERY)
TRAINED = (*gallery_loops.GALLERY, *gallery_selection.TRAINED)
# Each of these has a mean of its own.
FAMILIES = {"the loops": gallery_loops.GALLERY, "the selections": gallery_selection.GALLERY}


class Case(NamedTuple):
    problem: Callable[[Sizes], Problem]
    dtype: torch.dtype
    draw: int
    trains: bool

    @property
    def seed(self) -> str:
        dtype = str(self.dtype).removeprefix("torch.")
        return f"gallery {self.problem.__name__}, {dtype}, draw {self.draw}"

    def __str__(self) -> str:
        return f"{self.seed}, {'training' if self.trains else 'forward'}"


def cases() -> Iterator[Case]:
    for trains, problem, dtype in itertools.product((False, True), PROBLEMS, DTYPES):
        if not trains or problem in TRAINED:
            yield from (Case(problem, dtype, draw, trains) for draw in range(DRAWS))


def first(results: Any) -> Tensor:
    return results if isinstance(results, Tensor) else results[0]


def _step(function: Function, inputs: list[Tensor], upstream: Tensor) -> tuple[Tensor, ...]:
    leaves = [x for x in inputs if x.requires_grad]
    return gradients(lambda: first(function(*inputs)), leaves, upstream)


def measure(case: Case, seconds: float) -> Row:
    name = case.problem.__name__
    torch.compiler.reset()
    torch.manual_seed(case.draw)
    inputs, attributes, peers, frozen = case.problem(Sizes(case.seed))
    inputs = [x.to(case.dtype) if x.is_floating_point() else x for x in inputs]
    wide = [x.float().clone() if x.is_floating_point() else x for x in inputs]
    kernel, reference = kernel_of(name), reference_of(name)

    def ours(*tensors: Tensor) -> Any:
        return kernel(*tensors, *attributes)

    def plain(*tensors: Tensor) -> Any:
        return reference(*tensors, *attributes)

    found, expected = first(ours(*inputs)), first(plain(*wide))
    if name == "nms":  # the reference leaves its padding on
        expected = expected[expected >= 0]
    compare(str(case), found, expected.to(found.dtype))
    assert all(first(peer(*inputs)).shape == expected.shape for peer in peers.values())
    functions = {"oneop": ours, **peers}
    calls = {title: functools.partial(function, *inputs) for title, function in functions.items()}
    if case.trains:
        for n, x in (*enumerate(inputs), *enumerate(wide)):
            x.requires_grad_(x.is_floating_point() and n not in frozen)
        upstream = torch.randn_like(expected, dtype=case.dtype)
        calls = {
            title: functools.partial(_step, function, inputs, upstream)
            for title, function in functions.items()
        }
        for got, exact in zip(calls["oneop"](), _step(plain, wide, upstream.float()), strict=True):
            assert (got - exact).norm() <= max(torch.finfo(case.dtype).eps, 1e-4) * exact.norm()
    shapes = " and ".join("x".join(map(str, x.shape)) for x in inputs[:2])
    note = f"{shapes} {attributes or ''}".strip()
    return race(str(case), calls.pop("oneop"), dict(calls), seconds, note)


def summary(rows: dict[tuple[Case, int], Row]) -> str:
    """Geometric means. The last column is the gain of the most threads over the fewest."""
    counts = sorted({count for _, count in rows})
    columns = [(dtype, count) for count in counts for dtype in DTYPES]
    titles = [f"{str(dtype).removeprefix('torch.')}, {count}" for dtype, count in columns]
    lines = [
        f"| Operator | {' | '.join(titles)} | Slowest case | Gain from threads |",
        "|---|" + "--:|" * (len(columns) + 2),
    ]

    def mean(ratios: list[float]) -> str:
        return f"{statistics.geometric_mean(ratios):.2f}x" if ratios else ""

    groups: dict[str, dict[tuple[Case, int], Row]] = {}
    for key, row in rows.items():
        name, work = key[0].problem.__name__, ", with backward" * key[0].trains
        families = [title for title, members in FAMILIES.items() if key[0].problem in members]
        for title in (*families, name):
            groups.setdefault(title + work, {})[key] = row
    for name, own in groups.items():
        cells = [
            mean([row.ratio for (case, n), row in own.items() if (case.dtype, n) == column])
            for column in columns
        ]
        gains = [
            rows[case, counts[0]].ours / row.ours
            for (case, n), row in own.items()
            if n == counts[-1] != counts[0]
        ]
        slowest = min(row.ratio for row in own.values())
        lines.append(f"| {name} | {' | '.join(cells)} | {slowest:.2f}x | {mean(gains)} |")
    return "\n".join(lines)
