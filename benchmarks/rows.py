"""What every benchmark shares: a row of results, measuring time and memory, and inputs."""

import contextlib
import ctypes
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import oneop.numpy
from oneop._hosts.torch.timing import duration, side_by_side

HEADER = (
    "| Work | Threads | oneop | Peer | Peer's time | Speed-up "
    "| Note |\n|---|--:|--:|---|--:|--:|---|"
)


@dataclass(frozen=True)
class Row:
    work: str
    threads: int
    ours: float  # seconds
    peer: str
    theirs: float
    note: str = ""

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    def __str__(self) -> str:
        cells = (
            self.work,
            self.threads,
            duration(self.ours),
            self.peer,
            duration(self.theirs),
            f"{self.ratio:.2f}x",
            self.note,
        )
        return "| " + " | ".join(map(str, cells)) + " |"


def race(
    work: str,
    ours: Callable[[], Any],
    peers: dict[str, Callable[[], Any]],
    seconds: float = 2,
    note: str = "",
    cuda: bool = False,
    beside: dict[str, Callable[[], Any]] | None = None,
) -> Row:
    """Times oneop and its peers, and reports the fastest peer. `beside` only goes in the note."""
    times = side_by_side({"oneop": ours, **peers, **(beside or {})}, seconds, cuda)
    best = min(peers, key=lambda name: times[name])
    others = [f"{name} {duration(times[name])}" for name in times if name not in ("oneop", best)]
    return Row(
        work,
        torch.get_num_threads(),
        times["oneop"],
        best,
        times[best],
        "; ".join(filter(None, [*others, note])),
    )


@contextlib.contextmanager
def threads(count: int) -> Iterator[None]:
    import cv2

    before = torch.get_num_threads(), cv2.getNumThreads(), oneop.numpy.get_num_threads()
    torch.set_num_threads(count)
    cv2.setNumThreads(count)
    oneop.numpy.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before[0])
        cv2.setNumThreads(before[1])
        oneop.numpy.set_num_threads(before[2])


def peak_memory(function: Callable[[], Any]) -> float:
    """How far the process's resident memory rises during one call, in MB."""

    def read(field: str) -> int:
        found = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
        assert found is not None
        return int(found[1])

    function()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = read("VmRSS")
    function()
    return max(read("VmHWM") - before, 0) / 1024


def tilts(count: int, height: int, width: int) -> Tensor:
    """Random mild homographies."""
    spread = torch.tensor(
        [[0.06, 0.06, width / 40], [0.06, 0.06, height / 40], [0.04 / width, 0.04 / height, 0]]
    )
    return torch.eye(3) + torch.randn(count, 3, 3) * spread


def gradients(
    function: Callable[..., Any], inputs: list[Tensor], upstream: Any
) -> tuple[Tensor, ...]:
    return torch.autograd.grad(function(), inputs, upstream)
