"""NCReLU in ordinary PyTorch. It checks the kernel, and gives the gradient and a portable graph."""

import torch


def ncrelu(x: torch.Tensor) -> torch.Tensor:
    return torch.cat([torch.relu(x), -torch.relu(-x)], 1)
