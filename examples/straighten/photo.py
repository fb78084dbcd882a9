"""Reads photos as people have them, and corners as people type them."""

import re
import warnings
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps


def read(path: Path) -> NDArray[np.float32]:
    """[H, W, 3] in [0, 1], turned as its EXIF says, and over white where it is transparent."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with Image.open(path) as file:
                image = ImageOps.exif_transpose(file)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        most = (Image.MAX_IMAGE_PIXELS or 0) // 10**6
        raise ValueError(f"{path} has over {most} megapixels: scale it down first") from None
    if image.mode.startswith(("I", "F")):  # 16-bit grey, which converting would clip
        grey = np.asarray(image, np.float32) / (1 if image.mode == "F" else 65535)
        return np.repeat(grey[..., None], 3, 2)
    pixels = np.asarray(image.convert("RGBA"), np.float32) / np.float32(255)
    return pixels[..., :3] * pixels[..., 3:] + (1 - pixels[..., 3:])


def parse_corners(text: str) -> NDArray[np.float64]:
    """Four (x, y) points, with any punctuation between the eight numbers."""
    words = [word for word in re.split(r"[\s,;()\[\]]+", text) if word]
    try:
        corners = np.array(words, float).reshape(4, 2)
    except ValueError:
        raise ValueError(
            f"expected four corners in pixels, as 'x,y x,y x,y x,y', got {text!r}"
        ) from None
    if np.abs(corners).max() <= 1:
        raise ValueError(f"the corners are in pixels, not fractions of the photo: got {text!r}")
    edges = np.roll(corners, -1, 0) - corners
    turns = edges[:, 0] * np.roll(edges[:, 1], -1) - edges[:, 1] * np.roll(edges[:, 0], -1)
    if not (np.isfinite(corners).all() and (turns > 0).all()):
        raise ValueError(
            "the corners must go clockwise round a convex shape: "
            "top left, top right, bottom right, bottom left"
        )
    return corners
