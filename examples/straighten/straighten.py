"""Straightens a slanted photo in PyTorch and in ONNX Runtime, from one library file."""

import argparse
import logging
import sys
from pathlib import Path

import cv2
import kornia
import numpy as np
import photo
import poster
import torch
from matplotlib.figure import Figure
from numpy.typing import NDArray
from torch import Tensor

import oneop
from oneop._hosts.torch.timing import duration, side_by_side

SMALLEST_SIDE = 1280  # a smaller piece of the photo is enlarged to this


class Straightener(torch.nn.Module):
    """Warps, then finds rising and falling edges with a convolution and NCReLU."""

    def __init__(self, size: tuple[int, int]) -> None:
        super().__init__()
        self.size = size
        self.edges = torch.nn.Conv2d(3, 1, 3, padding=1, padding_mode="replicate", bias=False)
        self.edges.weight.data[:] = torch.tensor([[-1, -2, -1], [0, 0, 0], [1, 2, 1]]) / 12
        self.split = oneop.nn.NCReLU()

    def forward(self, image: Tensor, matrix: Tensor) -> tuple[Tensor, Tensor]:
        straight = oneop.ops.warp_perspective(image, matrix, self.size, border="replicate")
        return straight, self.split(self.edges(straight))


def load(args: argparse.Namespace) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    if args.image is None:
        return poster.photo(), photo.parse_corners(args.corners) if args.corners else poster.CORNERS
    pixels = photo.read(args.image.expanduser())
    if args.corners:
        corners = photo.parse_corners(args.corners)
        if np.abs(corners).max() > 2 * max(pixels.shape):
            height, width = pixels.shape[:2]
            raise ValueError(f"the corners lie far outside the photo, which is {width}x{height}")
        return pixels, corners
    print('No corners were given, so these are a guess. Set CORNERS="x,y x,y x,y x,y".')
    guess = np.array([[0.15, 0.1], [0.85, 0.1], [0.95, 0.9], [0.05, 0.9]])
    return pixels, guess * pixels.shape[1::-1]


def time_warps(image: Tensor, matrix: Tensor, size: tuple[int, int]) -> None:
    interleaved, array = image[0].permute(1, 2, 0).contiguous().numpy(), matrix.numpy()
    cv2.setNumThreads(torch.get_num_threads())
    times = side_by_side(
        {
            "oneop": lambda: oneop.ops.warp_perspective(image, matrix, size),
            "OpenCV": lambda: cv2.warpPerspective(interleaved, array, size[::-1]),
            "kornia": lambda: kornia.geometry.warp_perspective(image, matrix[None], size),
        },
        seconds=1,
    )
    print(f"The warp to {size[1]}x{size[0]}, on {torch.get_num_threads()} threads:")
    for name, seconds in times.items():
        print(f"  {name:7}{duration(seconds):>11}{seconds / times['oneop']:7.1f}x")


def draw(
    pixels: NDArray[np.float32],
    corners: NDArray[np.float64],
    outputs: list[NDArray[np.float32]],
    path: Path,
) -> None:
    figure = Figure(figsize=(14, 4.2), layout="constrained")
    before, after, edges = figure.subplots(1, 3)
    before.imshow(pixels)
    before.fill(*corners.T, fill=False, edgecolor="tab:orange", linewidth=2)
    after.imshow(outputs[0][0].transpose(1, 2, 0).clip(0, 1))
    rising, falling = np.abs(outputs[1][0]) / max(np.abs(outputs[1]).max(), 1e-6)
    edges.imshow(1 - np.stack([falling, rising + falling, rising], -1))
    for axes, title in zip(
        figure.axes, ("Before", "After, in ONNX Runtime", "NCReLU's two halves"), strict=True
    ):
        axes.set_title(title)
        axes.set_axis_off()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--image", type=Path, help="default: a drawn poster")
    parser.add_argument("--corners", help="'x,y x,y x,y x,y', clockwise from the top left")
    parser.add_argument("--out", type=Path, default=Path("out"))
    args = parser.parse_args()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        pixels, corners = load(args)
    except (OSError, ValueError) as problem:
        sys.exit(f"straighten: {problem}")

    top, right, bottom, left = np.linalg.norm(np.roll(corners, -1, 0) - corners, axis=1)
    sides = np.array([max(left, right), max(top, bottom)])
    sides *= max(1, SMALLEST_SIDE / sides.max())
    height, width = (max(round(side), 2) for side in sides)
    rectangle = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], float) * (width - 1, height - 1)
    matrix = oneop.ops.perspective_transform(corners, rectangle).float()
    image = torch.from_numpy(pixels).permute(2, 0, 1)[None].contiguous()
    model = Straightener((height, width)).requires_grad_(False)

    args.out.mkdir(parents=True, exist_ok=True)
    onnx_file, picture = args.out / "straighten.onnx", args.out / "straighten.png"
    free = torch.export.Dim.AUTO
    oneop.onnx.export(model, (image, matrix), onnx_file, dynamic_shapes=({2: free, 3: free}, {}))
    outputs = oneop.onnx.session(onnx_file).run(
        None, {"image": image.numpy(), "matrix": matrix.numpy()}
    )

    print(f"Both runtimes loaded {oneop.library_path()}")
    warp, whole = (
        np.abs(a.numpy() - b).max() for a, b in zip(model(image, matrix), outputs, strict=True)
    )
    print(
        f"Largest difference between them: {warp:.1e} after the warp, "
        f"{whole:.1e} after the whole model"
    )
    time_warps(image, matrix, model.size)
    draw(pixels, corners, outputs, picture)
    print(f"Wrote {onnx_file} and {picture}")


if __name__ == "__main__":
    main()
