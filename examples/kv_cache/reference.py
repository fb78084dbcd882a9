"""A reference returns the new values of the mutated inputs, after the other outputs."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

DOMAINS = {"write_cache": {"position": [0, 1, 3]}}


def write_cache(cache: Tensor, update: Tensor, position: int) -> Tensor:
    steps = torch.arange(update.shape[2], device=cache.device) + position
    return cache.index_copy(2, steps, update)


def write_cache_examples() -> Iterator[dict[str, Any]]:
    for dtype in (torch.float32, torch.float64, torch.float16, torch.bfloat16):
        for steps, position in ((0, 9), (1, 0), (1, 8), (4, 3)):
            cache, update = (torch.randn(2, 3, n, 35, dtype=dtype) for n in (9, steps))
            yield {"cache": cache, "update": update, "position": position}


def write_cache_benchmark() -> dict[str, Any]:
    cache, update = (torch.randn(1, 32, steps, 128) for steps in (8192, 1))
    return {"cache": cache, "update": update, "position": 100}


def add_rms_norm(x: Tensor, residual: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    residual = residual + x
    precise = residual.to(torch.promote_types(x.dtype, torch.float32))
    y = precise * torch.rsqrt(precise.square().mean(-1, keepdim=True) + eps)
    return y.to(x.dtype), residual
