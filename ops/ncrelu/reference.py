"""NCReLU in ordinary PyTorch."""

import torch


def ncrelu(x: torch.Tensor, dim: int = 1) -> torch.Tensor:
    return torch.cat([torch.relu(x), -torch.relu(-x)], dim)
