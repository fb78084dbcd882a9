"""Runs operators on DTensors in two processes, beside the same calls on whole tensors."""

import os
import sys

import torch
from torch import distributed
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode

import oneop


def agree(mesh, function, inputs, axes, output_axis):
    placed = [
        distribute_tensor(x, mesh, [Replicate() if axis is None else Shard(axis)])
        for x, axis in zip(inputs, axes, strict=True)
    ]
    whole, parts = (
        [x.requires_grad_() for x in group if x.is_floating_point()] for group in (inputs, placed)
    )
    with CommDebugMode() as traffic:
        y = function(*placed)
        gradients = torch.autograd.grad(y, parts, y.detach())
    assert traffic.get_total_counts() == 0, traffic.get_comm_counts()
    assert y.placements == (Shard(output_axis),)
    expected = function(*inputs)
    torch.testing.assert_close(y.full_tensor(), expected)
    found = tuple(gradient.full_tensor() for gradient in gradients)
    torch.testing.assert_close(found, torch.autograd.grad(expected, whole, expected.detach()))
    print("agreed", flush=True)


def work(rank, store, library):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    mesh = init_device_mesh("cpu", (2,))
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    grown, ops = oneop.load(library), oneop.ops
    agree(mesh, grown.weigh, [torch.randn(3, 5), torch.randn(5)], (0, None), 0)
    for axes, axis in (((0, None, 0, 0), 0), ((None, None, 1, 1), 1), ((2, None, 2, 2), 2)):
        points = (3, 5, 4, 1, 2)
        inputs = [torch.randn(3, 6, 4, 3), torch.tensor([[2, 3]]), torch.rand(*points, 2)]
        agree(mesh, ops.deformable_attention, [*inputs, torch.rand(points)], axes, axis)
    sequences = [torch.rand(4, 3, 5) for _ in range(2)]
    inputs = [*sequences, -torch.rand(3, 2), torch.randn(4, 2, 5), torch.randn(4, 2, 5)]
    agree(mesh, lambda *args: ops.selective_scan(*args)[0], inputs, (0, 0, None, 0, 0), 0)
    distributed.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.spawn(work, tuple(sys.argv[1:]), nprocs=2)
