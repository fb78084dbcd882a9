"""A model that uses every built-in operator, for the vendors' tests and the stored fixtures."""

import torch
from support import TILT

from oneop import ops


class Everything(torch.nn.Module):
    def __init__(self, interpolation="linear", border="constant"):
        super().__init__()
        self.interpolation, self.border = interpolation, border

    def forward(self, frames, quads, index, matrix):
        box = torch.tensor([[0.0, 0], [11, 0], [11, 5], [0, 5]])
        matrices = ops.perspective_transform(quads, box)
        crops = ops.warp_crops(frames, matrices, index, [6, 12], layout="nhwc", mean=120, std=60)
        warped = ops.warp_perspective(crops, matrix, [5, 9], self.interpolation, self.border, 0.5)
        features = ops.ncrelu(ops.warp_affine(warped, matrix[:2], interpolation="nearest")).mean(
            [2, 3]
        )
        hidden, cell = ops.lltm_cell(features, features[:, :2])
        return warped, hidden + cell


def inputs(count=3, side=16):
    """Made by formula, since a seed's numbers may change between PyTorch releases."""
    frames = (torch.arange(2 * side * side * 3) ** 2 % 251).to(torch.uint8).view(2, side, side, 3)
    wobble = (torch.arange(count * 8) * 37 % 19).view(count, 4, 2) / 9
    return (
        frames,
        torch.tensor([[1, 1], [12, 1], [12, 8], [1, 8]]) + wobble,
        torch.arange(count) % 2,
        torch.tensor(TILT),
    )


DYNAMIC = tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in ((1, 2), (0,), (0,), ()))
