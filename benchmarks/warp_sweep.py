"""Single warps drawn at random, beside OpenCV. They find the cliffs that a grid hides."""

import math
import statistics
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from rows import Row
from warp import FORMATS, INTERPOLATIONS

import oneop.numpy
from oneop._hosts.torch.timing import side_by_side

COUNT = 300
BORDERS = ("constant", "replicate", "reflect", "reflect101", "wrap")
SHARES = {"over 90%": 0.9, "50 to 90%": 0.5, "10 to 50%": 0.1, "under 10%": 0.0}


@dataclass(frozen=True)
class Case:
    seed: int
    interpolation: str
    format: str
    border: str
    source: tuple[int, int]
    size: tuple[int, int]
    shrink: float
    degrees: float
    centre: tuple[float, float]  # that the output's centre reads, as shares of the source's size
    tilt: tuple[float, float] | None  # None for an affine map

    def __str__(self) -> str:
        sizes = "{}x{} to {}x{}".format(*self.source, *self.size)
        return (
            f"sweep {self.seed}: {self.interpolation}, {self.format}, {self.border}, {sizes}, "
            f"shrink {self.shrink:.1f}, {self.degrees:.0f}°, {'tilted' if self.tilt else 'affine'}"
        )

    def matrix(self) -> NDArray[np.float64]:
        """From the output to the source."""
        (height, width), (rows, columns) = self.source, self.size
        angle, (x, y) = math.radians(self.degrees), self.tilt or (0, 0)
        cos, sin = self.shrink * math.cos(angle), self.shrink * math.sin(angle)
        centre = np.array([[1, 0, -columns / 2], [0, 1, -rows / 2], [0, 0, 1]])
        turn = np.array([[cos, -sin, 0], [sin, cos, 0], [x / columns, y / rows, 1]])
        back = np.array(
            [[1, 0, width * self.centre[0]], [0, 1, height * self.centre[1]], [0, 0, 1]]
        )
        return back @ turn @ centre

    def share_inside(self) -> str:
        y, x = np.mgrid[0 : self.size[0] : 40j, 0 : self.size[1] : 40j].reshape(2, -1)  # type: ignore[misc]
        u, v, w = self.matrix() @ np.stack([x, y, np.ones_like(x)])
        inside = (u >= 0) & (v >= 0) & (u / w < self.source[1]) & (v / w < self.source[0])
        return next(name for name, least in SHARES.items() if inside.mean() >= least)


def draw(seed: int) -> Case:
    rng = np.random.default_rng(seed)

    def between(low: float, high: float) -> float:
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    return Case(
        seed,
        str(rng.choice(list(INTERPOLATIONS), p=[0.6, 0.2, 0.2])),
        str(rng.choice(list(FORMATS))),
        str(rng.choice(BORDERS, p=[0.4, 0.15, 0.15, 0.15, 0.15])),
        (round(between(128, 2000)), round(between(128, 2000))),
        (round(between(96, 800)), round(between(96, 800))),
        between(0.3, 12),
        rng.uniform(-180, 180) if rng.random() < 0.5 else rng.uniform(-15, 15),
        (rng.uniform(0.3, 0.7), rng.uniform(0.3, 0.7)),
        (rng.uniform(-0.2, 0.2), rng.uniform(-0.2, 0.2)) if rng.random() < 0.5 else None,
    )


def measure(case: Case, seconds: float) -> Row:
    dtype, channels, layout = FORMATS[case.format]
    noise = np.random.default_rng(case.seed).random((*case.source, channels), np.float32)
    array = (noise * 256).astype(np.uint8) if dtype == "uint8" else noise
    image = array if layout == "nhwc" else array.transpose(2, 0, 1).copy()
    matrix = case.matrix()[: 3 if case.tilt else 2]
    warp: Any = oneop.numpy.warp_perspective if case.tilt else oneop.numpy.warp_affine
    peer = cv2.warpPerspective if case.tilt else cv2.warpAffine
    flags = INTERPOLATIONS[case.interpolation] | cv2.WARP_INVERSE_MAP
    mode = getattr(cv2, f"BORDER_{case.border.upper()}")

    def ours() -> Any:
        return warp(image, matrix, case.size, case.interpolation, case.border, 0, True, layout)

    def theirs() -> Any:
        return peer(array, matrix, case.size[::-1], flags=flags, borderMode=mode)

    got = (ours() if layout == "nhwc" else ours().transpose(1, 2, 0)).astype(np.float32)
    if case.interpolation == "cubic" and case.border not in ("constant", "replicate"):
        # OpenCV's cubic leaves a repeating pattern far from the image, so the oracle is float64's.
        options = (case.size, "cubic", case.border, 0, True, "nhwc")
        expected = warp(array.astype(np.float64), matrix, *options)
        expected = expected.clip(0, 255) if dtype == "uint8" else expected
    else:
        expected = theirs().reshape(got.shape)
    # OpenCV's positions are floats, so on noise a few near ties fall the other way.
    assert (np.abs(got - expected) > (1 if dtype == "uint8" else 4e-3)).mean() < 5e-3, case

    times = side_by_side({"ours": ours, "theirs": theirs}, seconds)
    note = f"{case.share_inside()} inside"
    return Row(str(case), cv2.getNumThreads(), times["ours"], "OpenCV", times["theirs"], note)


def summary(rows: dict[tuple[Case, int], Row]) -> str:
    """For each number of threads, the mean, and the means by border and by share inside."""
    lines = [
        "| Threads | Cases | Mean | Losing | Slowest | Border | " + " | ".join(SHARES) + " |",
        "|--:|--:|--:|--:|--:|---|" + "--:|" * len(SHARES),
    ]

    def mean(ratios: list[float]) -> str:
        return f"{statistics.geometric_mean(ratios):.2f}x" if ratios else ""

    for count in sorted({count for _, count in rows}):
        ratios = {case: row.ratio for (case, n), row in rows.items() if n == count}
        for name in ("any", "constant", "other"):
            group = {
                case: ratio
                for case, ratio in ratios.items()
                if name in ("any", "constant" if case.border == "constant" else "other")
            }
            if not group:
                continue
            every = list(group.values())
            shares = [
                mean([ratio for case, ratio in group.items() if case.share_inside() == share])
                for share in SHARES
            ]
            losing = sum(ratio < 1 for ratio in every)
            cells = (count, len(every), mean(every), losing, f"{min(every):.2f}x", name, *shares)
            lines.append("| " + " | ".join(map(str, cells)) + " |")
    return "\n".join(lines)
