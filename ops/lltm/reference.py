"""The LLTM cell in ordinary PyTorch."""

from collections.abc import Iterator
from typing import Any

import torch


def lltm_cell(gates: torch.Tensor, cell: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    state = cell.shape[1]
    input_gate, output_gate, candidate = (gates.narrow(1, i * state, state) for i in range(3))
    new_cell = cell + torch.nn.functional.elu(candidate) * torch.sigmoid(input_gate)
    return torch.tanh(new_cell) * torch.sigmoid(output_gate), new_cell


def lltm_cell_examples() -> Iterator[dict[str, Any]]:
    for dtype in (torch.float32, torch.float64, torch.float16, torch.bfloat16):
        for batch, state in ((0, 4), (1, 1), (3, 7), (16, 128)):
            gates, cell = torch.randn(batch, 3 * state), torch.randn(batch, state)
            yield {"gates": gates.to(dtype), "cell": cell.to(dtype)}
