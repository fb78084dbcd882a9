"""Binary codes in ordinary PyTorch."""

import torch
from torch.nn.functional import pad


def sign_bits(x: torch.Tensor) -> torch.Tensor:
    count = (x.shape[1] + 7) // 8
    positive = pad(x, (0, 8 * count - x.shape[1])).reshape(x.shape[0], count, 8) > 0
    return (positive * 2 ** torch.arange(8, device=x.device)).sum(2).to(torch.uint8)
