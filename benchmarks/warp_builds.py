"""Two builds or settings of the warp, side by side, to see what a change to it costs.

Each runs in a process of its own, with the environment variables given for it:

    python benchmarks/warp_builds.py ONEOP_LIBRARY=before.so ""
    python benchmarks/warp_builds.py ONEOP_ISA=baseline ONEOP_ISA=avx2

The times include the call. A library that 0.2 built goes through PyTorch's dispatcher, so it loses
on the sweep's small cases whatever its kernels do.
"""

import argparse
import functools
import multiprocessing
import os
import random
import shlex
import statistics
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

ROUNDS = 7
Call = tuple[str, str, Callable[[], Any]]  # a group, a case, and what to time


def _calls() -> Iterator[Call]:
    """The imports wait until here, since they load the library."""
    import torch
    import warp
    import warp_sweep
    from rows import gradients, tilts

    from oneop import ops

    function: Any = ops.warp_perspective

    def call(case: Any, count: int, source: tuple[int, int], *args: Any) -> Callable[[], Any]:
        dtype, channels, layout = warp.FORMATS[case.format]
        shape = (channels, *source) if layout == "nchw" else (*source, channels)
        images = warp.random_images(dtype, (count, *shape)).numpy().copy()  # in huge pages
        return functools.partial(function, torch.from_numpy(images), *args, layout)

    torch.set_num_threads(1)
    torch.manual_seed(0)
    for drawn in map(warp_sweep.draw, range(warp_sweep.COUNT)):
        options = drawn.size, drawn.interpolation, drawn.border, 0.0, True
        matrix = torch.from_numpy(drawn.matrix())
        yield "sweep", str(drawn), call(drawn, 1, drawn.source, matrix, *options)
    large = [case for case in warp.CASES if warp.SIZES[case.size][0] == 1]
    for case in random.Random(0).sample(large, 60):
        source = warp.SIZES[case.size][1:]
        array, size = warp.geometry(case.motion, *source)
        options = size, case.interpolation, "constant", 0.0, False
        yield "large", str(case), call(case, 1, source, torch.from_numpy(array), *options)
    for shape in ((32, 3, 224, 224), (1, 3, 1080, 1920)) * 2:
        leaves = [torch.rand(shape).requires_grad_(), tilts(shape[0], *shape[2:]).requires_grad_()]
        forward = functools.partial(function, *leaves)
        yield "training", str(shape), functools.partial(gradients, forward, leaves, leaves[0].data)


def _variables(settings: str) -> dict[str, str]:
    variables = {}
    for word in shlex.split(settings):
        name, equals, value = word.partition("=")
        if not equals:
            raise argparse.ArgumentTypeError(f"expected NAME=value, got {word!r}")
        variables[name] = value
    return variables


def _serve(variables: dict[str, str], parent: Connection) -> None:
    os.environ.update(variables)
    for group, name, call in _calls():
        result = call()
        parent.send((group, name, float((result[0]).double().mean())))
        for _ in range(ROUNDS):
            parent.recv()
            start = time.perf_counter()
            call()
            parent.send(time.perf_counter() - start)
        parent.recv()  # the other process has been timed too
    parent.send(None)


def _speed_ups(workers: list[Connection]) -> Iterator[tuple[str, str, float]]:
    while (first := workers[0].recv()) is not None:
        group, name, mean = first
        assert abs(workers[1].recv()[2] - mean) <= 1e-3 * abs(mean), name
        times: list[list[float]] = [[], []]
        for _ in range(ROUNDS):
            for worker, own in zip(workers, times, strict=True):
                worker.send(True)
                own.append(worker.recv())
        for worker in workers:
            worker.send(True)
        yield group, name, statistics.median(times[0]) / statistics.median(times[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "settings", nargs=2, type=_variables, help="NAME=value words, for the first and the second"
    )
    context, workers = multiprocessing.get_context("spawn"), []
    for settings in parser.parse_args().settings:
        ours, theirs = context.Pipe()
        context.Process(target=_serve, args=(settings, theirs), daemon=True).start()
        theirs.close()  # so that its failure is noticed
        workers.append(ours)
    groups: dict[str, list[tuple[float, str]]] = {}
    for group, name, ratio in _speed_ups(workers):
        groups.setdefault(group, []).append((ratio, name))
    print("| Group | The second's speed | Its worst case | Its best case |\n|---|--:|---|---|")
    for group, cases in groups.items():
        mean = statistics.geometric_mean(ratio for ratio, _ in cases)
        ends = " | ".join(f"{ratio:.2f}x: {name}" for ratio, name in (min(cases), max(cases)))
        print(f"| {group} | {mean:.3f}x | {ends} |")


if __name__ == "__main__":
    main()
