"""RMS normalisation in ordinary PyTorch. A reference returns the auxiliary outputs too."""

import torch


def rms_norm(
    x: torch.Tensor, weight: torch.Tensor, eps: float
) -> tuple[torch.Tensor, torch.Tensor]:
    wide = x.float()
    scale = torch.rsqrt((wide * wide).sum(-1, keepdim=True) / max(x.shape[-1], 1) + eps)
    return (wide * scale * weight).to(x.dtype), scale
