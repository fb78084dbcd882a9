"""Recovers the homography between two views of a photo, by gradient descent on the matrix."""

import argparse
from pathlib import Path

import skimage.data
import skimage.filters
import skimage.transform
import torch
from matplotlib.figure import Figure
from rich.progress import track
from torch import Tensor

from oneop.ops import warp_perspective

TRUTH = torch.tensor([[0.96, 0.07, 9], [-0.05, 1.03, 6], [1.2e-4, -0.8e-4, 1]], dtype=torch.float64)
SIDE = 512
MARGIN = 64  # the second view has nothing to show this near its edge


def corner_error(matrix: Tensor) -> float:
    """How far the image's corners land from where they should, in pixels."""
    corners = torch.tensor([[0, 0, 1], [SIDE, 0, 1], [SIDE, SIDE, 1], [0, SIDE, 1]]).double()
    found, expected = (corners @ mapping.detach().T for mapping in (matrix, TRUTH))
    return (
        (found[:, :2] / found[:, 2:] - expected[:, :2] / expected[:, 2:]).norm(dim=1).max().item()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("out/align.png"))
    out = parser.parse_args().out

    first = skimage.data.camera() / 255
    second = skimage.transform.warp(first, TRUTH.inverse().numpy(), order=3)  # not made by oneop

    # In coordinates from -1 to 1, all the entries move the image about equally.
    to_unit = torch.tensor([[2 / SIDE, 0, -1], [0, 2 / SIDE, -1], [0, 0, 1]]).double()
    change = torch.zeros(3, 3, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.Adam([change], betas=(0.8, 0.99))
    errors = []
    # Blurred views first, so that there is a slope to follow from far away.
    for blur, rate in track([(8, 4e-3), (3, 1e-3), (1, 3e-4), (0, 5e-5)], "Aligning"):
        source, target = (
            torch.tensor(skimage.filters.gaussian(picture, blur)).float()
            for picture in (first, second)
        )
        for step in range(120):
            matrix = to_unit.inverse() @ (torch.eye(3) + change) @ to_unit
            difference = warp_perspective(source, matrix, interpolation="cubic") - target
            optimizer.zero_grad()
            difference[MARGIN:-MARGIN, MARGIN:-MARGIN].square().mean().backward()
            optimizer.param_groups[0]["lr"] = rate * (1 - step / 130)
            optimizer.step()
            errors.append(corner_error(matrix))
    print(f"Corner error: {errors[0]:.1f} pixels at the start, {errors[-1]:.4f} at the end")

    figure = Figure(figsize=(13, 4), layout="constrained")
    before, after, curve = figure.subplots(1, 3)
    for axes, title, picture in (
        (before, "before", first - second),
        (after, "after", difference.detach()),
    ):
        axes.imshow(picture, cmap="RdBu", vmin=-0.6, vmax=0.6)
        axes.set(title=f"Difference {title}", xticks=[], yticks=[])
    curve.semilogy(errors)
    curve.set(xlabel="step", ylabel="corner error (pixels)")
    out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(out)
    print(f"Wrote {out}")


if __name__ == "__main__":
    main()
