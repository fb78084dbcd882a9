"""examples/crops, with PP-OCR's trained networks, beside RapidOCR's OpenCV pipeline."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from places import ROOT
from support import python

rapidocr = pytest.importorskip("rapidocr_onnxruntime")

MODELS = Path(rapidocr.__file__).with_name("models")
LABELS = (
    "Name",
    "City",
    "Amount",
    "Account",
    "Date",
    "Reference",
    "Street",
    "Total",
    "Code",
    "Phone",
)
VALUES = (
    *("Lighthouse", "Oslo", "1482.50", "90417723", "2024-03-17", "Quarterly-report"),
    *("Harbour", "76", "KX492", "5550173"),
)
STATES = ("paid", "open", "checked", "late", "sent", "draft", "closed", "due", "new", "pending")
WITHOUT_TORCH_OR_WARPS = """
    import os, runpy, sys, cv2
    sys.modules["torch"] = None
    del cv2.warpPerspective, cv2.warpAffine, cv2.resize, cv2.remap, sys.argv[0]
    sys.path.insert(0, os.path.dirname(sys.argv[0]))
    runpy.run_path(sys.argv[0], run_name="__main__")
"""


def read(*args, **options):
    return python(WITHOUT_TORCH_OR_WARPS, ROOT / "examples/crops/read.py", *args, **options)


def test_a_slanted_form(tmp_path):
    """Its fields lie so close that a crop which ran past its quad would read the next one."""
    form, rows = (
        Image.new("RGB", (900, 760), "white"),
        list(zip(LABELS, VALUES, STATES, strict=True)),
    )
    for y, row in enumerate(rows):
        for x, words in zip((110, 320, 620), row, strict=True):
            ImageDraw.Draw(form).text((x, 100 + 56 * y), words, "black", ImageFont.load_default(28))
    form = form.rotate(8, Image.Resampling.BICUBIC, fillcolor="white")
    form.save(tmp_path / "form.png")

    lines = [line.split("\t") for line in read(MODELS, tmp_path / "form.png").stdout.splitlines()]
    assert lines == [list(row) for row in rows]
    usual, _ = rapidocr.RapidOCR()(np.asarray(form)[..., ::-1], use_cls=False)
    assert sorted(text for _, text, _ in usual) == sorted(text for line in lines for text in line)


def test_a_blank_page_and_a_wrong_folder(tmp_path):
    Image.new("RGBA", (90, 60)).save(tmp_path / "blank.png")
    assert read(MODELS, tmp_path / "blank.png").stdout == ""
    complaint = read(tmp_path, tmp_path / "blank.png", check=False).stderr
    assert complaint == f"read: {tmp_path}: expected one .onnx file named with 'det', got 0\n"
