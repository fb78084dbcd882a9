"""RMS normalisation in ordinary PyTorch."""

import torch


def rms_norm(x: torch.Tensor, weight: torch.Tensor, eps: float) -> torch.Tensor:
    scale = torch.rsqrt((x * x).sum(-1, keepdim=True) / max(x.shape[-1], 1) + eps)
    return x * scale * weight
