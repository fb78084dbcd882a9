"""Two operators from outside the gallery, in ordinary PyTorch."""

import torch
from torch import Tensor
from torch.nn import functional

DOMAINS = {"three_interpolate": {"index": "indices into axis 2 of features"}}


def local_correlation(a: Tensor, b: Tensor, radius: int) -> Tensor:
    channels, height, width = a.shape[1:]
    padded, shifts = functional.pad(b, [radius] * 4), range(2 * radius + 1)
    planes = [
        (a * padded[:, :, i : i + height, j : j + width]).sum(1) for i in shifts for j in shifts
    ]
    return torch.stack(planes, 1) / max(channels, 1) ** 0.5


def three_interpolate(features: Tensor, index: Tensor, weight: Tensor) -> Tensor:
    first, second, third = (
        features.gather(2, index[:, None, :, k].expand(-1, features.shape[1], -1))
        * weight[:, None, :, k]
        for k in range(3)
    )
    return first + second + third
