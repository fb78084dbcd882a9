"""A table with linear interpolation, in ordinary PyTorch."""

import torch


def lookup(x: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
    padded = torch.nn.functional.pad(table, (2, 2))
    whole = x.detach().floor()
    entry = whole.nan_to_num(-2).clamp(-2, table.shape[0]).long() + 2
    return (1 - (x - whole)) * padded[entry] + (x - whole) * padded[entry + 1]
