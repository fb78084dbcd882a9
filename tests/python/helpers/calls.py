"""A call of each built-in operator and each example, on which every host must agree."""

import torch
from places import built
from support import TILT

import oneop


def _calls():
    image, quad = torch.rand(2, 3, 40, 50), torch.tensor([[0.0, 0], [9, 1], [8, 7], [1, 9]])
    frames, points = (torch.rand(2, 40, 50, 3) * 255).to(torch.uint8), (2, 70, 4, 2, 3)
    u, delta, z = torch.randn(3, 2, 70, 45)
    corners = torch.rand(9, 2) * 10
    boxes = torch.cat([corners, torch.rand(9, 2) * 8 + 1, torch.rand(9, 1)], 1)
    return {
        "ncrelu": ([torch.randn(3, 5, 7)], {"dim": 2}),
        "lltm_cell": ([torch.randn(4, 90), torch.randn(4, 30)], {}),
        "warp_perspective": ([image, torch.tensor(TILT)], {"size": (33, 70), "border_value": 0.3}),
        "warp_affine": ([frames, torch.tensor(TILT[:2])], {"layout": "nhwc", "border": "reflect"}),
        "perspective_transform": ([quad + torch.rand(5, 4, 2), quad], {}),
        "warp_crops": (
            [frames, torch.tensor([TILT] * 3), torch.tensor([1, 0, 1], dtype=torch.int32)],
            {"size": (8, 20), "layout": "nhwc", "mean": [1.0, 2, 3], "std": 57.3},
        ),
        "deformable_attention": (
            [
                torch.randn(2, 26, 4, 32),
                torch.tensor([[4, 5], [2, 3]], dtype=torch.int32),
                torch.rand(*points, 2),
                torch.rand(points),
            ],
            {},
        ),
        "selective_scan": (
            [u, delta, -torch.rand(70, 4), *torch.randn(2, 2, 4, 45), None, z],
            {"delta_softplus": True},
        ),
        "rms_norm/rms_norm": ([torch.randn(5, 300), torch.randn(300)], {"eps": 0.01}),
        "rotated_nms/rotated_nms": ([boxes, torch.rand(9)], {}),
    }


with torch.random.fork_rng(devices=[]):
    torch.manual_seed(0)
    CALLS = _calls()


def function(name, host="torch"):
    folder, _, name = name.rpartition("/")
    return getattr(oneop.load(built(folder) if folder else oneop.library_path(), host), name)


def without_padding(name, results):
    """JAX gives a counted output whole, and then its count."""
    return (results[0][: results[1]],) if name.endswith("nms") else results


def as_tuple(result):
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def arrays(tensors):
    return [None if tensor is None else tensor.numpy() for tensor in tensors]
