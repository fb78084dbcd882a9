"""What follows from batch axes: vmap through the kernel, sharding, and sums with no atomics."""

import sys
from pathlib import Path

import pytest
import torch
from support import run, same_bits
from torch.utils._python_dispatch import TorchDispatchMode

import oneop
from oneop import ops
from oneop._core import batch_axes


def kernel_calls(name, function, *args):
    names = []

    class Listening(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            names.append(func.name())
            return func(*args, **(kwargs or {}))

    with Listening():
        return function(*args), names.count(name)


def looped(function, dims, *args):
    count = next(x.shape[dim] for x, dim in zip(args, dims, strict=True) if dim is not None)
    samples = (
        [x if dim is None else x.select(dim, i) for x, dim in zip(args, dims, strict=True)]
        for i in range(count)
    )
    return torch.stack([function(*sample) for sample in samples])


@pytest.mark.parametrize(
    ("shapes", "dims"),
    [(((5, 3), (4, 1, 5)), (0, 2)), (((4, 3), (5, 3)), (None, 0)), (((5,), (2, 3)), (0, None))],
)
def test_vmap_is_one_call_of_an_element_kernel(grown, shapes, dims):
    args = [torch.randn(shape, requires_grad=True) for shape in shapes]
    got, calls = kernel_calls("grown::weigh", torch.vmap(grown.weigh, dims), *args)
    expected = looped(lambda x, weight: x * x * weight, dims, *args)
    assert calls == 1
    torch.testing.assert_close(got, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y.sin().sum(), args) for y in (got, expected)))


@pytest.mark.parametrize("dims", [(0, None, 0, 0), (None, None, 0, 0), (0, None, None, None)])
def test_vmap_folds_into_a_named_axis(dims):
    shapes = (2, 6, 3, 4), None, (2, 5, 3, 1, 2, 2), (2, 5, 3, 1, 2)
    args = [
        torch.tensor([[2, 3]])
        if shape is None
        else torch.rand(shape if dim is None else (7, *shape))
        for shape, dim in zip(shapes, dims, strict=True)
    ]
    mapped = torch.vmap(ops.deformable_attention, dims)
    got, calls = kernel_calls("oneop::deformable_attention", mapped, *args)
    assert calls == 1
    assert same_bits(got, looped(ops.deformable_attention, dims, *args))


@pytest.mark.parametrize("image", [(5, 6), (2, 5, 6), (3, 2, 5, 6)], ids=str)
@pytest.mark.parametrize("matrices", [(), (3,)], ids=str)
@pytest.mark.parametrize("dims", [(0, 0), (0, None), (None, 0)], ids=str)
def test_vmap_of_a_warp_of_any_rank(image, matrices, dims):
    images = torch.rand(*[3] * (dims[0] == 0), *image)
    args = images, torch.eye(3) + torch.rand(*[3] * (dims[1] == 0), *matrices, 3, 3) / 20
    mapped = torch.vmap(ops.warp_perspective, dims)
    got, calls = kernel_calls("oneop::warp_perspective", mapped, *args)
    assert calls == (1 if len(image) == 3 and not matrices else 3)
    assert same_bits(got, looped(ops.warp_perspective, dims, *args))


def test_vmap_over_an_input_with_no_batch_axis():
    def scan(a):
        return ops.selective_scan(u, u.abs(), a, b, b)[0]

    u, b, rates = torch.randn(2, 3, 5), torch.randn(2, 4, 5), -torch.rand(6, 3, 4)
    torch.testing.assert_close(torch.vmap(scan)(rates), looped(scan, (0,), rates))


def test_a_single_head_is_not_cut_through_its_channels():
    backward = oneop.load(oneop.library_path())._file.operators["deformable_attention_backward"]
    value, weights = (2, 6, 1, 4), (2, 3, 1, 1, 2)
    shapes = [(2, 3, 4), value, (1, 2), (*weights, 2), weights, value, None, None]
    assert sorted(batch_axes.splits(backward, shapes, 2)) == ["b", "q"]


def test_vmap_refuses_what_a_sample_would():
    with pytest.raises(ValueError, match=r"lltm_cell: gates: expected shape \[B, 3\*S\]"):
        torch.vmap(ops.lltm_cell)(torch.ones(3, 2, 5), torch.ones(3, 2, 2))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_sum_has_the_same_bits_on_any_number_of_threads(grown, threads, dtype):
    x, index = torch.rand(6, 30000).to(dtype), torch.randint(-1, 5, (6, 30000))
    results = []
    for count in (1, 2, 5):
        threads(count)
        results.append(grown.scatter(x, index))
    assert all(same_bits(result, results[0]) for result in results)
    exact = torch.zeros(6, 6).double().scatter_add(1, index + 1, x.double())[:, 1:5]
    torch.testing.assert_close(
        results[0], exact.to(dtype), rtol=torch.finfo(dtype).eps + 1e-5, atol=0
    )


def test_two_processes_run_their_shards_with_no_gather(grown, tmp_path):
    done = run(
        sys.executable, Path(__file__).with_name("sharded.py"), tmp_path / "store", grown._file.path
    )
    assert done.stdout.count("agreed") == 10
