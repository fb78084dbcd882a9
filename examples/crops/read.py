"""Reads a slanted page with PP-OCR's networks. ONNX Runtime does every resize and crop."""

import argparse
import itertools
import sys
from pathlib import Path
from typing import Any

import cv2
import models
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

import oneop

Quads = NDArray[np.float64]
LINE_HEIGHT, LEAST_WIDTH = 48, 320  # of the recogniser's input
BATCH = 8


def rectangles(sizes: NDArray[np.int64]) -> Quads:
    """The outer corners of images of these (height, width). Pixel centres are the integers."""
    return np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * sizes[:, None, ::-1] - 0.5


def run(session: Any, page: NDArray[np.uint8], quads: Quads, sizes: Any, least: int = 0) -> Any:
    """The network's output for each quad, stretched to its own size and padded to the largest."""
    feeds = {
        "page": page,
        "quads": quads,
        "boxes": rectangles(sizes),
        "page_index": np.zeros(len(quads), np.int64),
        "valid_size": sizes,
        "size": np.maximum(sizes.max(0), [0, least]),
    }
    return session.run(None, feeds)[0]


def detect(session: Any, page: NDArray[np.uint8]) -> Quads:
    """The corners of each piece of text, clockwise from its top left."""
    shape = np.array([page.shape[:2]])
    scale = min(max(736 / shape.min(), 1), 2000 / shape.max())
    size = np.maximum(np.rint(shape * scale / 32), 1).astype(np.int64) * 32
    chances = run(session, page, rectangles(shape), size)[0, 0]
    count, labels = cv2.connectedComponents((chances > 0.3).astype(np.uint8))
    quads = []
    for label in range(1, count):
        y, x = np.nonzero(labels == label)
        centre, (length, thickness), degrees = cv2.minAreaRect(np.stack([x, y], 1).astype(np.int32))
        if min(length, thickness) < 3 or chances[y, x].mean() < 0.5:
            continue
        turns = round(degrees / 90)  # so that `length` lies along the text
        if turns % 2:
            length, thickness = thickness, length
        # The network marks a shrunken core of the text. This undoes that.
        margin = 1.6 * (length + 1) * (thickness + 1) / (length + thickness + 2)
        corners = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]) / 2
        corners = corners.real * (length + margin) + 1j * corners.imag * (thickness + margin)
        corners = corners * np.exp(1j * np.radians(degrees - 90 * turns)) + complex(*centre)
        quads.append(np.stack([corners.real, corners.imag], 1))
    return (np.reshape(quads, (-1, 4, 2)) + 0.5) * (shape / size)[0, ::-1] - 0.5


def recognise(
    session: Any, page: NDArray[np.uint8], quads: Quads, alphabet: list[str]
) -> list[str]:
    length, thickness = (np.linalg.norm(quads[:, i] - quads[:, 0], axis=1) for i in (1, 3))
    widths = np.ceil(LINE_HEIGHT * length / thickness).astype(np.int64)
    sizes = np.stack([np.full_like(widths, LINE_HEIGHT), widths], 1)
    texts = [""] * len(quads)
    order = np.argsort(widths)  # like widths share a batch, so that little of it is padding
    for start in range(0, len(order), BATCH):
        batch = order[start : start + BATCH]
        classes = run(session, page, quads[batch], sizes[batch], LEAST_WIDTH).argmax(-1)
        for i, row in zip(batch, classes, strict=True):
            texts[i] = "".join(alphabet[number] for number, _ in itertools.groupby(row))
    return texts


def in_reading_order(quads: Quads) -> list[list[int]]:
    """The pieces of each line, from the top and from the left, at the page's own slant."""
    points = quads[..., 0] + 1j * quads[..., 1]
    points = points * np.exp(-1j * np.angle((points[:, 1] - points[:, 0]).sum()))
    centres, heights = points.mean(1), np.abs(points[:, 3] - points[:, 0])
    lines: list[list[int]] = []
    for i in np.argsort(centres.imag):
        if not lines or (centres[i] - centres[lines[-1][-1]]).imag > heights[i] / 2:
            lines.append([])
        lines[-1].append(i)
    return [sorted(line, key=lambda i: centres[i].real) for line in lines]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="a folder with *det*.onnx and *rec*.onnx")
    parser.add_argument("page", type=Path, help="a photo or a scan")
    args = parser.parse_args()
    try:
        with Image.open(args.page) as file:
            image = ImageOps.exif_transpose(file).convert("RGBA")
        white = Image.new("RGBA", image.size, "white")
        page = np.asarray(Image.alpha_composite(white, image).convert("RGB"))
        detector = models.with_crops(models.find(args.models, "det"), "linear")
        recogniser = models.with_crops(models.find(args.models, "rec"), "cubic")
        alphabet = models.alphabet(recogniser, args.models)
    except (OSError, ValueError, Image.DecompressionBombError) as problem:
        sys.exit(f"read: {problem}")

    quads = detect(oneop.onnx.session(detector.SerializeToString()), page)
    texts = recognise(oneop.onnx.session(recogniser.SerializeToString()), page, quads, alphabet)
    for line in in_reading_order(quads):
        print("\t".join(texts[i] for i in line))


if __name__ == "__main__":
    main()
