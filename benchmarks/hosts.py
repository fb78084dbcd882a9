"""What a call costs in PyTorch, and the warp in NumPy and JAX."""

import functools
from collections.abc import Iterator
from typing import Any

import cv2
import jax
import numpy
import torch
from jax import numpy as jnp
from rows import HEADER, Row, race, threads, tilts

import oneop
from oneop import ops


def tiny_calls() -> Iterator[Row]:
    """Each timed call is a hundred, so that the timer's own cost does not count."""
    for work, x in (("", torch.randn(4, 3)), (", recorded", torch.randn(4, 3, requires_grad=True))):
        assert torch.equal(ops.ncrelu(x)[:, :3], torch.relu(x))

        def hundred(function: Any, x: torch.Tensor = x) -> None:
            for _ in range(100):
                function(x)

        peers = {"torch.relu": functools.partial(hundred, torch.relu)}
        yield race(f"100 NCReLUs of 4x3{work}", functools.partial(hundred, ops.ncrelu), dict(peers))
        dispatched = functools.partial(hundred, torch.ops.oneop.ncrelu.default)
        yield race(f"100 NCReLUs of 4x3{work}, through torch.ops", dispatched, dict(peers))


def in_numpy() -> Iterator[Row]:
    """A face cut from a camera's frame, turned and scaled at random."""
    random = numpy.random.default_rng(0)
    frame = random.integers(256, size=(480, 640, 3), dtype=numpy.uint8)
    for side in (112, 224):
        matrix = cv2.getRotationMatrix2D(
            (320, 240), random.uniform(-30, 30), side / random.uniform(150, 280)
        )
        matrix[:, 2] += numpy.array([side / 2 - 320, side / 2 - 240])
        ours = functools.partial(
            oneop.numpy.warp_affine, frame, matrix, (side, side), layout="nhwc"
        )
        theirs = functools.partial(cv2.warpAffine, frame, matrix, (side, side))
        assert numpy.abs(ours().astype(int) - theirs()).max() <= 1
        yield race(f"NumPy, uint8 RGB to {side}x{side}", ours, {"cv2.warpAffine": theirs})


def _by_map_coordinates(images: jax.Array, matrix: jax.Array) -> jax.Array:
    y, x = jnp.mgrid[: images.shape[1], : images.shape[2]]
    u, v, w = (row[0] * x + row[1] * y + row[2] for row in matrix)
    return jax.vmap(lambda plane: jax.scipy.ndimage.map_coordinates(plane, [v / w, u / w], 1))(
        images
    )


def in_jax() -> Iterator[Row]:
    """XLA uses every core, whatever the other rows do."""
    if torch.get_num_threads() == 1:
        return
    functions = functools.partial(oneop.jax.warp_perspective, inverse=True), _by_map_coordinates
    for shape in ((3, 224, 224), (3, 1080, 1920)):
        args = jnp.asarray(torch.rand(shape).numpy()), jnp.asarray(tilts(1, *shape[1:])[0].numpy())
        ours, theirs = (
            functools.partial(
                lambda run, args: run(*args).block_until_ready(), jax.jit(function), args
            )
            for function in functions
        )
        assert jnp.abs(ours() - theirs()).max() < 2e-3
        yield race(f"JAX, float32 {'x'.join(map(str, shape))}", ours, {"map_coordinates": theirs})


if __name__ == "__main__":
    print(HEADER)
    for count in (1, 2):
        with threads(count):
            for row in (*tiny_calls(), *in_numpy(), *in_jax()):
                print(row)
