"""The same formulas in PyTorch, each by its own fused function where PyTorch has one."""

import torch
from torch import Tensor
from torch.nn import functional


def square_plus(x: Tensor, b: float) -> Tensor:
    return (x + torch.sqrt(x * x + b)) / 2


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return functional.silu(gate) * up


def gelu(x: Tensor) -> Tensor:
    return functional.gelu(x)


def geglu(gate: Tensor, up: Tensor) -> Tensor:
    return functional.gelu(gate, approximate="tanh") * up


def softplus(x: Tensor) -> Tensor:
    return functional.softplus(x)


def snake(x: Tensor) -> Tensor:
    return x + torch.sin(x) ** 2


def mish(x: Tensor) -> Tensor:
    return functional.mish(x)


def elu(x: Tensor) -> Tensor:
    return functional.elu(x)


def huber(x: Tensor, target: Tensor) -> Tensor:
    return functional.huber_loss(x, target, reduction="none")


def focal(logit: Tensor, target: Tensor) -> Tensor:
    return (functional.softplus(logit) - logit * target) * (target - logit.sigmoid()).abs() ** 1.5


def phase(real: Tensor, imaginary: Tensor) -> Tensor:
    return torch.atan2(imaginary, real) * torch.log(1 + real * real + imaginary * imaginary)


def dynamic_tanh(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return weight * torch.tanh(x / 2) + bias


def silu_and_multiply(x: Tensor) -> Tensor:
    half = x.shape[1] // 2
    return functional.silu(x[:, :half]) * x[:, half : 2 * half]


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return functional.rms_norm(x, weight.shape, weight, 1e-6)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, weight.shape, weight, bias)


def softmax(x: Tensor) -> Tensor:
    return torch.softmax(x, -1)
