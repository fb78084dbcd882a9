"""The same warp, by grid_sample."""

from collections.abc import Iterator
from typing import Any

import torch

TOLERANCES = {"warp_perspective": 0.04}  # OpenCV 4 rounds positions to 1/32 pixel
# Near a random matrix's horizon, that rounding would be most of the result.
DOMAINS = {"warp_perspective": {"image": (0, 1), "warp": "examples"}}
NOT_EXPORTABLE = {"warp_perspective"}  # ONNX has no matrix inverse


def warp_perspective(image: torch.Tensor, warp: torch.Tensor, size: list[int]) -> torch.Tensor:
    y, x = torch.meshgrid(torch.arange(size[0]), torch.arange(size[1]), indexing="ij")
    points = torch.stack([x, y, torch.ones_like(x)], -1).to(warp) @ warp.inverse().T
    grid = (2 * points[..., :2] / points[..., 2:] + 1) / warp.new_tensor(image.shape[::-1]) - 1
    return torch.nn.functional.grid_sample(image[None, None], grid[None], align_corners=False)[0, 0]


def warp_perspective_examples() -> Iterator[dict[str, Any]]:
    warp = torch.tensor([[0.9, 0.1, 0.3], [-0.1, 1.1, 0.6], [0.002, 0.001, 1]])
    yield {"image": torch.rand(32, 32), "warp": warp}
    yield {"image": torch.rand(5, 9), "warp": warp, "size": (7, 12)}
