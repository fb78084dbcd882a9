"""The operators in ordinary PyTorch: their oracle, and their portable ONNX form."""

import torch


def square_plus(x: torch.Tensor, b: float) -> torch.Tensor:
    return (x + torch.sqrt(x * x + b)) / 2
