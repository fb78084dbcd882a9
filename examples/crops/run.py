"""Runs export.py's file on a photo, with no PyTorch or OpenCV, and writes a contact sheet."""

import argparse
from pathlib import Path

import numpy as np
import skimage.data
from numpy.typing import NDArray
from PIL import Image

import oneop

COLUMNS = 4


def detect(count: int, height: int, width: int) -> NDArray[np.float32]:
    """Stands in for a detector: slanted boxes scattered over the frame."""
    rng = np.random.default_rng(0)
    box = np.array([-80 - 24j, 80 - 24j, 80 + 24j, -80 + 24j])
    turns = rng.uniform(0.6, 1.3, (count, 1)) * np.exp(1j * rng.uniform(-0.6, 0.6, (count, 1)))
    points = box * turns + rng.uniform(0.2, 0.8, (count, 2)) @ np.array([[width], [1j * height]])
    return (np.stack([points.real, points.imag], -1) + rng.normal(0, 4, (count, 4, 2))).astype(
        np.float32
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--count", type=int, default=24)
    parser.add_argument("--out", type=Path, default=Path("crops.png"))
    args = parser.parse_args()

    frame = skimage.data.astronaut()
    feeds = {
        "frames": frame[None],
        "quads": detect(args.count, *frame.shape[:2]),
        "frame_index": np.zeros(args.count, np.int64),
    }
    crops, scores = oneop.onnx.session(args.model).run(None, feeds)

    height, width = crops.shape[2] + 4, crops.shape[3] + 4
    sheet = Image.new("RGB", (COLUMNS * width, max(-(-len(crops) // COLUMNS), 1) * height), "white")
    for i, crop in enumerate(crops):
        pixels = (crop.transpose(1, 2, 0) * 127.5 + 127.5).round().astype(np.uint8)
        sheet.paste(Image.fromarray(pixels), (i % COLUMNS * width + 2, i // COLUMNS * height + 2))
    sheet.save(args.out)
    print(f"crops {crops.shape}, scores {scores.shape}; wrote {args.out}")


if __name__ == "__main__":
    main()
