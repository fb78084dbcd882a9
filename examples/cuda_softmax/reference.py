"""Softmax in ordinary PyTorch. It runs on the CPU, gives the gradient, and checks the kernel."""

import torch


def softmax(x: torch.Tensor) -> torch.Tensor:
    return torch.softmax(x, -1)
