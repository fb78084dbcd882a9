"""The same operators in ordinary PyTorch."""

import torch


def flip(x: torch.Tensor) -> torch.Tensor:
    return x.flip(0)


def moments(x: torch.Tensor) -> torch.Tensor:
    return torch.stack([x.sum(1), (x * x).sum(1)], 1)


def transpose(x: torch.Tensor) -> torch.Tensor:
    return x.t().contiguous()
