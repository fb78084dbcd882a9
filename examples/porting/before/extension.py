"""What an extension registers from Python: its shape, its gradient and its ONNX form."""

from typing import Any

import ncrelu_kernels  # noqa: F401  (importing it registers the kernel)
import torch

ncrelu = torch.ops.extension.ncrelu


@torch.library.register_fake("extension::ncrelu")
def shape(x: torch.Tensor) -> torch.Tensor:
    return x.new_empty(x.shape[0], 2 * x.shape[1], *x.shape[2:])


def save(ctx: Any, inputs: tuple[torch.Tensor], output: torch.Tensor) -> None:
    ctx.save_for_backward(*inputs)


def backward(ctx: Any, grad_y: torch.Tensor) -> torch.Tensor:
    (x,), (positive, negative) = ctx.saved_tensors, grad_y.chunk(2, 1)
    return positive * (x > 0) + negative * (x < 0)


def symbolic(g: Any, x: Any) -> Any:
    return g.op("Concat", g.op("Relu", x), g.op("Neg", g.op("Relu", g.op("Neg", x))), axis_i=1)


torch.library.register_autograd("extension::ncrelu", backward, setup_context=save)
torch.onnx.register_custom_op_symbolic("extension::ncrelu", symbolic, 11)
