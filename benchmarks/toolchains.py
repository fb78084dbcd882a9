"""The formulas and the gallery from each compiler that oneop fetches, beside this machine's GCC.

Zig builds for this machine here, so that all run in one process. Their bits must be GCC's.
"""

import argparse
import dataclasses
import functools
import re
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import authors
import gallery
import torch
from problem import Sizes, folder_of
from rows import gradients, race
from torch import Tensor

import oneop
from oneop._build import build, manylinux
from oneop._core import system
from oneop._core.platforms import PLATFORMS
from oneop._core.project import Project
from oneop._core.toolchain import Toolchain
from oneop._hosts.torch.binding import binding_of

TOOLCHAINS: dict[str, Callable[[], Toolchain]] = {
    "gcc": lambda: Toolchain.find(cuda=False),
    "zig": lambda: Toolchain.zig(PLATFORMS[system.PLATFORM]),
    "manylinux": lambda: manylinux.toolchain(Toolchain.find(cuda=False)),
}


class Case(NamedTuple):
    folder: Path
    name: str
    inputs: list[Tensor]
    attributes: list[Any]
    trained: list[Tensor]  # empty for the forward pass alone

    def __str__(self) -> str:
        dtype = str(self.inputs[0].dtype).removeprefix("torch.")
        return f"{self.name}{' + backward' * bool(self.trained)}, {dtype}"


@functools.cache
def library(folder: Path, toolchain: str) -> oneop.Library:
    project = dataclasses.replace(Project.read(folder), name=f"{folder.name}_{toolchain}")
    return oneop.load(build.build(project, TOOLCHAINS[toolchain]()))


def _variants(case: Case, trainable: list[int]) -> Iterator[Case]:
    for dtype in gallery.DTYPES:
        inputs = [x.to(dtype) if x.is_floating_point() else x for x in case.inputs]
        yield case._replace(inputs=inputs)
        if trainable:
            inputs = [x.clone().requires_grad_(n in trainable) for n, x in enumerate(inputs)]
            yield case._replace(inputs=inputs, trained=[inputs[n] for n in trainable])


def formulas() -> Iterator[Case]:
    own = library(authors.FOLDER, "gcc")
    for name in dir(own):
        getattr(own, name)
        binding = binding_of(f"{authors.FOLDER.name}_gcc", name)
        inputs = authors.inputs_for(authors.Case(name, torch.float32, "random", False), binding)
        trainable = list(range(len(inputs))) if binding.backward else []
        yield from _variants(Case(authors.FOLDER, name, inputs, [], []), trainable)


def the_gallery() -> Iterator[Case]:
    for make in (problem for family in gallery.FAMILIES.values() for problem in family):
        name = make.__name__
        inputs, attributes, _, frozen = make(Sizes(f"toolchains {name}"))
        floating = [n for n, x in enumerate(inputs) if x.is_floating_point() and n not in frozen]
        trainable = floating if make in gallery.TRAINED else []
        yield from _variants(Case(folder_of(name), name, inputs, attributes, []), trainable)


def _work(case: Case, toolchain: str) -> Callable[[], tuple[Tensor, ...]]:
    function = getattr(library(case.folder, toolchain), case.name)

    def forward() -> tuple[Tensor, ...]:
        results = function(*case.inputs, *case.attributes)
        return (results,) if isinstance(results, Tensor) else results

    if not case.trained:
        return forward
    torch.manual_seed(0)
    upstream = torch.randn_like(forward()[0])
    return functools.partial(gradients, lambda: forward()[0], case.trained, upstream)


def measure(case: Case, toolchain: str, seconds: float) -> tuple[float, bool]:
    """Its speed as a multiple of GCC's, and whether the bits are the same."""
    ours, theirs = _work(case, toolchain), _work(case, "gcc")
    is_same = all(
        torch.equal(*(x.detach().contiguous().view(torch.uint8) for x in pair))
        for pair in zip(ours(), theirs(), strict=True)
    )
    return race(str(case), ours, {"gcc": theirs}, seconds).ratio, is_same


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("toolchain", choices=list(TOOLCHAINS)[1:])
    parser.add_argument("--only", default="", help="a pattern for the cases")
    parser.add_argument("--seconds", type=float, default=0.3, help="for each case")
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    for title, cases in (("formulas", formulas), ("gallery", the_gallery)):
        found = {}
        for case in (case for case in cases() if re.search(args.only, f"{title} {case}")):
            found[str(case)] = ratio, is_same = measure(case, args.toolchain, args.seconds)
            print(f"{case}: {ratio:.2f}x{'' if is_same else ', with OTHER BITS'}", flush=True)
        if ratios := {case: ratio for case, (ratio, _) in found.items()}:
            slowest = min(ratios, key=ratios.__getitem__)
            mean = statistics.geometric_mean(ratios.values())
            print(
                f"{title}: {len(ratios)} cases, mean {mean:.2f}x,"
                f" {sum(ratio < 0.8 for ratio in ratios.values())} under 0.8x,"
                f" slowest {ratios[slowest]:.2f}x ({slowest}),"
                f" {sum(not is_same for _, is_same in found.values())} with other bits"
            )


if __name__ == "__main__":
    main()
