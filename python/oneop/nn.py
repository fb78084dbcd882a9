"""The built-in operators as modules."""

import math

import torch
from torch import Tensor

from oneop import ops


class NCReLU(torch.nn.Module):
    """Joins max(x, 0) and min(x, 0) along `dim`, which doubles."""

    def __init__(self, dim: int = 1) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, x: Tensor) -> Tensor:
        return ops.ncrelu(x, self.dim)

    def extra_repr(self) -> str:
        return f"dim={self.dim}"


class LLTM(torch.nn.Module):
    """A long long-term memory cell: an LSTM with no forget gate and an ELU candidate."""

    def __init__(
        self,
        input_features: int,
        state_size: int,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.input_features = input_features
        self.state_size = state_size
        shape = (3 * state_size, state_size + input_features)
        self.weights = torch.nn.Parameter(torch.empty(shape, device=device, dtype=dtype))
        self.bias = torch.nn.Parameter(torch.empty(shape[0], device=device, dtype=dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(max(self.state_size, 1))
        for parameter in self.parameters():
            torch.nn.init.uniform_(parameter, -bound, bound)

    def forward(self, input: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        """Takes [B, input_features] and (hidden, cell), each [B, state_size], to the new state."""
        hidden, cell = state
        gates = torch.nn.functional.linear(torch.cat([hidden, input], 1), self.weights, self.bias)
        return ops.lltm_cell(gates, cell)

    def extra_repr(self) -> str:
        return f"input_features={self.input_features}, state_size={self.state_size}"
