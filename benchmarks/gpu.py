"""The GPU benchmarks, in one table. Needs only PyTorch and a build with CUDA.

Each call is timed replayed from a CUDA graph, which leaves only the kernels' time, and eagerly,
which includes Python's. Beside it are its peer, and a copy that moves as many bytes.
"""

import argparse
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import gpu_races
import torch
from gpu_races import Race
from torch import Tensor

from oneop._hosts.torch.timing import duration, side_by_side

# In the order of their worth, since time may run out.
GROUPS = {
    "built-in": gpu_races.built_in,
    "warps": gpu_races.warps,
    "gallery": gpu_races.from_the_gallery,
    "compiled": gpu_races.beside_the_compiler,
    "random-warps": gpu_races.random_warps,
}
HEADER = (
    "| Work | oneop | Peer | Peer's time | Speed-up | Eagerly | Copy's time |\n"
    "|---|--:|---|--:|--:|--:|--:|"
)
Work = Callable[[], Any]


def _check(found: Sequence[Tensor], expected: Sequence[Tensor], tolerance: float) -> None:
    for got, exact in zip(found, expected, strict=True):
        if not got.is_floating_point():  # nms's reference leaves its padding on
            assert (got == exact[: len(got)]).float().mean() > 0.99, "too many indices differ"
            continue
        error = (got.float() - exact.float()).norm() / exact.float().norm()
        assert error <= max(tolerance, torch.finfo(got.dtype).eps), f"off by {error:.2g}"


def _replayed(works: Mapping[str, Work], eager: Mapping[str, float]) -> dict[str, float]:
    """A graph has several calls of a quick function, so that launching it does not count."""
    counts = {name: max(min(int(2e-3 / eager[name]), 20), 1) for name in works}
    graphs = {name: torch.cuda.CUDAGraph() for name in works}
    for name, work in works.items():
        with torch.cuda.graph(graphs[name], stream=torch.cuda.current_stream()):
            for _ in range(counts[name]):
                work()
    times = side_by_side({name: graph.replay for name, graph in graphs.items()}, 0.1, cuda=True)
    return {name: times[name] / counts[name] for name in works}


def _row(race: Race, on_gpu: bool) -> str:
    ours, theirs, oracle = race.steps()
    results = ours()
    _check(results, oracle(), race.tolerance)
    # The inputs are read once for each pass. A copy reads its bytes and writes them.
    moved = [*race.inputs * (2 if race.trained else 1), *results]
    same_traffic = results[0].new_empty(sum(x.nbytes for x in moved) // 2, dtype=torch.uint8)
    works: dict[str, Work] = {"ours": ours, "theirs": theirs, "copy": same_traffic.clone}
    eager = side_by_side(works, 0.1, cuda=on_gpu)
    times = _replayed(works, eager) if on_gpu and race.is_capturable else eager
    ratios = (f"{each['theirs'] / each['ours']:.2f}x" for each in (times, eager))
    cells = duration(times["ours"]), race.peer, duration(times["theirs"]), *ratios
    return f"| {race} | {' | '.join(cells)} | {duration(times['copy'])} |"


def _made_on(device: str, races: Iterator[Race]) -> Iterator[Race]:
    """A default device is a mode, which slows every call. So it is set only to make the inputs."""
    while True:
        with torch.device(device):
            race = next(races, None)
        if race is None:
            return
        yield race


def _run(groups: Sequence[str], scale: float, deadline: float, on_gpu: bool) -> bool:
    """One failure does not cost the other rows. Says whether all were timed, and right."""
    passed = True
    for group in groups:
        for race in _made_on("cuda" if on_gpu else "cpu", GROUPS[group](scale)):
            if time.monotonic() > deadline:
                print(f"Out of time at {race}. Name {group} and the groups after it to go on.")
                return False
            try:
                print(_row(race, on_gpu), flush=True)
            except (AssertionError, RuntimeError):
                print(f"| {race} | FAILED |\n{traceback.format_exc()}", flush=True)
                passed = False
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(GROUPS)} (default: all)")
    parser.add_argument("--seconds", type=float, default=600, help="start no row after this")
    parser.add_argument("--scale", type=float, default=8, help="of the sizes that suit a CPU")
    parser.add_argument("--cpu", action="store_true", help="only to see that this program runs")
    args = parser.parse_args()
    if unknown := set(args.groups) - set(GROUPS):
        parser.error(f"no group {', '.join(unknown)}: choose from {', '.join(GROUPS)}")
    deadline = time.monotonic() + args.seconds
    if not args.cpu:
        if not torch.cuda.is_available():
            sys.exit("PyTorch sees no GPU")
        print(f"{torch.cuda.get_device_name()}; torch {torch.__version__}\n")
        torch.cuda.set_stream(torch.cuda.Stream())  # the default one cannot be captured
    print(HEADER)
    torch.manual_seed(0)
    return int(not _run(args.groups or list(GROUPS), args.scale, deadline, not args.cpu))


if __name__ == "__main__":
    sys.exit(main())
