"""The warp in float64 NumPy, written from its definition and sharing nothing with oneop."""

import numpy as np

INTERPOLATIONS = ("nearest", "linear", "cubic")
BORDERS = ("constant", "replicate", "reflect", "reflect101", "wrap")
_PADDING = {"replicate": "edge", "reflect": "symmetric", "reflect101": "reflect", "wrap": "wrap"}


def _fold(index, size, border):
    """NumPy's own padding supplies one period of the pattern."""
    if border in ("constant", "replicate"):
        return np.clip(index, 0, size - 1).astype(int)
    period = {"wrap": size, "reflect": 2 * size, "reflect101": max(2 * size - 2, 1)}[border]
    pattern = np.pad(np.arange(size), (0, period - size), _PADDING[border])
    return pattern[np.mod(index, period).astype(int)]


def _kernel(distance, interpolation):
    t = np.abs(distance)
    if interpolation == "cubic":
        a = -0.75
        return np.where(
            t <= 1, (a + 2) * t**3 - (a + 3) * t**2 + 1, a * (t**3 - 5 * t**2 + 8 * t - 4)
        )
    return 1 - t if interpolation == "linear" else np.ones_like(t)


def positions(matrix, size, inverse=False):
    matrix = np.asarray(matrix, np.float64)
    y, x = np.indices(size, np.float64)
    with np.errstate(all="ignore"):
        u, v, w = np.tensordot(matrix if inverse else np.linalg.inv(matrix), [x, y, x * 0 + 1], 1)
        return u / w, v / w


def near_ties(matrix, size, inverse=False, margin=1e-3):
    """Where nearest may pick either neighbour, given positions good to the margin."""
    u, v = positions(matrix, size, inverse)
    return (np.abs(u % 1 - 0.5) < margin) | (np.abs(v % 1 - 0.5) < margin)


def warp(
    image, matrix, size, interpolation="linear", border="constant", border_value=0, inverse=False
):
    """[C, H, W] to unrounded [C, *size]."""
    image = np.asarray(image, np.float64)
    fill = np.broadcast_to(np.float32(border_value), image.shape[:1])[:, None, None]
    u, v = positions(matrix, size, inverse)
    finite = np.isfinite(u) & np.isfinite(v)
    u, v = np.where(finite, u, 0), np.where(finite, v, 0)
    steps = {"nearest": [0], "linear": [0, 1], "cubic": [-1, 0, 1, 2]}[interpolation]
    base = np.rint if interpolation == "nearest" else np.floor
    height, width = image.shape[1:]
    result = 0
    for dy in steps:
        for dx in steps:
            x, y = base(u) + dx, base(v) + dy
            tap = image[:, _fold(y, height, border), _fold(x, width, border)]
            if border == "constant":
                tap = np.where((x >= 0) & (x < width) & (y >= 0) & (y < height), tap, fill)
            weight = _kernel(u - base(u) - dx, interpolation) * _kernel(
                v - base(v) - dy, interpolation
            )
            result = result + tap * weight
    return np.where(finite, result, fill)


def random_matrix(rng, source, target):
    """Any turn, a scale from 1/3 to 3 and moderate perspective, between the two centres."""
    angle, scale = rng.uniform(0, 2 * np.pi), 3 ** rng.uniform(-1, 1)
    cos, sin = scale * np.cos(angle), scale * np.sin(angle)
    tilt = rng.uniform(-0.2, 0.2, 2) / max(*source, *target) * rng.integers(2)
    centre = np.array([[1, 0, -target[1] / 2], [0, 1, -target[0] / 2], [0, 0, 1]])
    x, y = rng.uniform(0.2, 0.8, 2) * source[::-1]
    back = np.array([[1, 0, x], [0, 1, y], [0, 0, 1]])
    return np.linalg.inv(back @ [[cos, -sin, 0], [sin, cos, 0], [*tilt, 1]] @ centre)
