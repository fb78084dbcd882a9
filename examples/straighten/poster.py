"""The demo's own picture: a poster that lies at a slant on gravel, drawn by Pillow and OpenCV."""

import cv2
import numpy as np
import skimage.data
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

CORNERS = np.array([[420.0, 90], [1130, 250], [930, 900], [90, 610]])


def photo() -> NDArray[np.float32]:
    """[960, 1280, 3] in [0, 1]."""
    width, height = 900, 720
    poster = Image.new("RGB", (width, height), "ivory")
    poster.paste(Image.fromarray(skimage.data.chelsea()).resize((660, 439)), (120, 150))
    pen = ImageDraw.Draw(poster)
    for y, size, words in ((80, 96, "FOUND: ONE CAT"), (650, 48, "Friendly, striped and hungry")):
        pen.text((width / 2, y), words, "black", ImageFont.load_default(size), anchor="mm")
    ground = Image.fromarray(skimage.data.gravel() // 2).resize((1280, 960)).convert("RGB")
    upright = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32) - 0.5
    matrix = cv2.getPerspectiveTransform(upright, CORNERS.astype(np.float32))
    pixels = np.array(ground)
    cv2.warpPerspective(
        np.asarray(poster), matrix, ground.size, pixels, borderMode=cv2.BORDER_TRANSPARENT
    )
    return pixels / np.float32(255)
