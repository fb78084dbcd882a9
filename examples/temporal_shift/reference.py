"""The temporal shift in ordinary PyTorch."""

import torch
from torch.nn.functional import pad


def temporal_shift(x: torch.Tensor, channels: int) -> torch.Tensor:
    padded = pad(x, (0, 0, 0, 0, 1, 1))
    from_next, from_previous = padded[:, 2:, :channels], padded[:, :-2, channels : 2 * channels]
    return torch.cat([from_next, from_previous, x[:, :, 2 * channels :]], 2)
