"""A library that PyTorch has loaded by itself runs forwards, and never gives a partial gradient."""

from places import built
from support import python

import oneop

PROGRAM = """
    import sys, warnings, pytest, torch
    warnings.filterwarnings("error", ".*[Oo]verriding")
    for path in sys.argv[1:]:
        torch.ops.load_library(path)
    ncrelu, write = torch.ops.oneop.ncrelu, torch.ops.kv_cache.write_cache
    refusal = pytest.raises(RuntimeError, match=r"(ncrelu|write_cache): .*oneop\\.load")

    x = torch.tensor([[1.0, -2]], requires_grad=True)
    assert ncrelu(x).tolist() == [[1, 0, 0, -2]]
    with refusal:
        (ncrelu(x).sum() + x.sum()).backward()
    with refusal:
        torch.autograd.grad(ncrelu(x).relu_().sum() + x.sum(), x)
    assert torch.autograd.grad((ncrelu(x.detach())[:, :2] * x).sum(), x)[0].tolist() == [[1, 0]]

    layers, update = torch.zeros(2, 1, 1, 2, 2), x.view(1, 1, 1, 2)
    write(layers[1], update, 1)
    assert layers.flatten().tolist() == [0] * 6 + [1, -2]
    with refusal:
        torch.autograd.grad(layers.sum() + x.sum(), x)
    cache = torch.ones(1, 1, 1, 2)
    product = (cache * x).sum()
    write(cache, update.detach(), 0)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()

    import oneop
    assert torch.autograd.grad(ncrelu(x).sum() + x.sum(), x)[0].tolist() == [[2, 2]]
"""


def test_the_backward_pass_raises_until_oneop_loads_it():
    assert "verriding" not in python(PROGRAM, oneop.library_path(), built("kv_cache")).stderr
