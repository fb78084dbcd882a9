"""The selective scan in ordinary PyTorch, one step at a time. Its export has a fixed length."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def selective_scan(
    u: Tensor,
    delta: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    d: Tensor | None,
    z: Tensor | None,
    delta_bias: Tensor | None,
    state: Tensor | None,
    delta_softplus: bool,
) -> tuple[Tensor, Tensor]:
    precise = torch.promote_types(u.dtype, torch.float32)
    batch, channels, length = u.shape
    x, step, a, b, c = (tensor.to(precise) for tensor in (u, delta, a, b, c))
    if b.dim() == 3:
        b, c = b.unsqueeze(1), c.unsqueeze(1)
    group = torch.arange(channels, device=u.device) // max(channels // b.shape[1], 1)
    if delta_bias is not None:
        step = step + delta_bias.to(precise).unsqueeze(1)
    if delta_softplus:
        step = functional.softplus(step, threshold=40)
    state = x.new_zeros((batch, channels, a.shape[1])) if state is None else state.to(precise) * 1
    columns = [x[..., :0]]
    for t in range(length):
        now = step[..., t : t + 1]
        state = torch.exp(now * a) * state + now * x[..., t : t + 1] * b[..., t][:, group]
        columns.append((state * c[..., t][:, group]).sum(2, keepdim=True))
    y = torch.cat(columns, 2)
    if d is not None:
        y = y + d.to(precise).unsqueeze(1) * x
    if z is not None:
        y = y * functional.silu(z.to(precise))
    return y.to(u.dtype), state


def _arguments(batch: int, channels: int, length: int, size: int, *groups: int) -> dict[str, Any]:
    sequence, shared = (batch, channels, length), (batch, *groups, size, length)
    return {
        "u": torch.randn(sequence),
        "delta": torch.rand(sequence),
        "a": -2 * torch.rand(channels, size),
        "b": torch.randn(shared),
        "c": torch.randn(shared),
        "d": torch.randn(channels),
        "z": torch.randn(sequence),
        "delta_bias": torch.rand(channels),
        "state": torch.randn(batch, channels, size),
    }


def selective_scan_examples() -> Iterator[dict[str, Any]]:
    optional = ["d", "z", "delta_bias", "state"]
    cases = ((0, 2, 3, 2), (1, 3, 0, 2), (1, 1, 1, 1), (2, 6, 5, 3, 2), (2, 35, 37, 2))
    for shift, dtype in enumerate((torch.float32, torch.float64, torch.float16, torch.bfloat16)):
        for number, case in enumerate(cases, shift):
            omitted = optional[number % 5 :: 2]
            yield {
                name: x if name == "a" and dtype.itemsize == 2 else x.to(dtype)
                for name, x in _arguments(*case).items()
                if name not in omitted
            } | {"delta_softplus": number % 2 == 0}


def selective_scan_benchmark() -> dict[str, Any]:
    return _arguments(1, 1536, 64, 16) | {"delta_softplus": True}
