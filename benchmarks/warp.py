"""warp_perspective beside cv2.warpPerspective, which always gets its own best layout."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from rows import Row

from oneop import ops
from oneop._hosts.torch.timing import duration, side_by_side

INTERPOLATIONS = {
    "linear": cv2.INTER_LINEAR,
    "nearest": cv2.INTER_NEAREST,
    "cubic": cv2.INTER_CUBIC,
}
FORMATS: dict[str, tuple[str, int, Literal["nchw", "nhwc"]]] = {
    "uint8 x1": ("uint8", 1, "nchw"),
    "uint8 x3 interleaved": ("uint8", 3, "nhwc"),
    "uint8 x4 interleaved": ("uint8", 4, "nhwc"),
    "uint8 x3 planar": ("uint8", 3, "nchw"),
    "float32 x1": ("float32", 1, "nchw"),
    "float32 x3 planar": ("float32", 3, "nchw"),
    "float32 x3 interleaved": ("float32", 3, "nhwc"),
}
SIZES = {"32x224x224": (32, 224, 224), "1080p": (1, 1080, 1920), "4K": (1, 2160, 3840)}
# Degrees, scale, and the shift as a fraction of the width.
MOTIONS = {
    "tilt": (5, 1, 0),
    "45°": (45, 1, 0),
    "90°": (90, 1, 0),
    "shrink": (2, 0.5, 0),
    "enlarge": (2, 2, 0),
    "half outside": (5, 1, 0.5),
}


@dataclass(frozen=True)
class Case:
    interpolation: str
    format: str
    size: str
    motion: str

    def __str__(self) -> str:
        return f"{self.interpolation}, {self.format}, {self.size}, {self.motion}"


CASES = [Case(*case) for case in itertools.product(INTERPOLATIONS, FORMATS, SIZES, MOTIONS)]


def geometry(motion: str, height: int, width: int) -> tuple[NDArray[np.float64], tuple[int, int]]:
    """A matrix about the centre, never quite affine, and the output's (height, width)."""
    degrees, scale, shift = MOTIONS[motion]
    size = {"90°": (width, height), "shrink": (height // 2, width // 2)}.get(
        motion, (height, width)
    )
    cos, sin = scale * np.cos(np.radians(degrees)), scale * np.sin(np.radians(degrees))
    centre = np.array([[1, 0, -width / 2], [0, 1, -height / 2], [0, 0, 1]])
    turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0.04 / width, 0.03 / height, 1]])
    back = np.array([[1, 0, size[1] * (0.5 + shift)], [0, 1, size[0] / 2], [0, 0, 1]])
    return back @ turn @ centre, size


def random_images(dtype: str, shape: tuple[int, ...]) -> torch.Tensor:
    return torch.randint(256, shape, dtype=torch.uint8) if dtype == "uint8" else torch.rand(shape)


def measure(case: Case, seconds: float) -> Row:
    dtype, channels, layout = FORMATS[case.format]
    count, height, width = SIZES[case.size]
    matrix, size = geometry(case.motion, height, width)
    interleaved = random_images(dtype, (count, height, width, channels))
    # NumPy asks for huge pages and PyTorch does not, so NumPy holds the images of both sides.
    arrays = interleaved.numpy().copy()
    images = torch.from_numpy(arrays if layout == "nhwc" else arrays.transpose(0, 3, 1, 2).copy())
    tensor, flag = torch.from_numpy(matrix), INTERPOLATIONS[case.interpolation]

    def ours() -> torch.Tensor:
        return ops.warp_perspective(images, tensor, size, case.interpolation, layout=layout)  # type: ignore[arg-type]

    def theirs() -> list[NDArray[np.generic]]:
        return [cv2.warpPerspective(array, matrix, size[::-1], flags=flag) for array in arrays]

    result = ours()
    got = (result if layout == "nhwc" else result.permute(0, 2, 3, 1))[-1].float()
    errors = (got - torch.from_numpy(theirs()[-1]).reshape(got.shape)).abs()
    # OpenCV's positions are floats, so on noise a few near ties fall the other way.
    assert (errors > (1 if dtype == "uint8" else 4e-3)).float().mean() < 2e-3, case

    times = side_by_side({"ours": ours, "theirs": theirs, "copy": result.numpy().copy}, seconds)
    note = f"copy {duration(times['copy'])}"
    return Row(str(case), torch.get_num_threads(), times["ours"], "OpenCV", times["theirs"], note)


def scaling() -> Iterator[Row]:
    """The time for ten times the output, beside ten times the time for the usual one."""
    for name in ("uint8 x3 interleaved", "float32 x3 planar"):
        dtype, _, layout = FORMATS[name]
        calls = {}
        for height, width in ((1080, 1920), (3415, 6072)):
            images = random_images(
                dtype, (height, width, 3) if layout == "nhwc" else (3, height, width)
            )
            matrix = torch.from_numpy(geometry("tilt", height, width)[0])
            calls[str(height)] = functools.partial(
                ops.warp_perspective, images, matrix, layout=layout
            )
        times = side_by_side(calls, 2)  # type: ignore[arg-type]
        yield Row(
            f"linear, {name}, 3415x6072",
            torch.get_num_threads(),
            times["3415"],
            "10 x its 1080p time",
            10 * times["1080"],
        )
