"""Joins oneop's nodes to PP-OCR's detector and recogniser, so that both take the page as it is."""

from pathlib import Path

import onnx
from onnx import TensorProto, helper

import oneop

# Both networks were trained on BGR in [-1, 1], and a page here is RGB.
_PIXELS = {"layout": "nhwc", "mean": 127.5, "std": 127.5, "reverse_channels": True}


def find(folder: Path, word: str) -> Path:
    """The one ONNX file in or under the folder whose path has the word."""
    found = [path for path in folder.rglob("*.onnx") if word in str(path.relative_to(folder))]
    if len(found) != 1:
        raise ValueError(f"{folder}: expected one .onnx file named with '{word}', got {len(found)}")
    return found[0]


def with_crops(path: Path, interpolation: str) -> onnx.ModelProto:
    """The network, fed with quads of a page. Each fills its box, and is padded to `size`."""
    model = onnx.load(path)
    graph = model.graph
    front = [
        oneop.onnx.node("perspective_transform", ["quads", "boxes"], "matrices"),
        oneop.onnx.node(
            "warp_crops",
            ["page", "matrices", "page_index", "valid_size"],
            graph.input[0].name,
            size="size",
            interpolation=interpolation,
            border="replicate",
            **_PIXELS,
        ),
    ]
    for position, node in enumerate(front):
        graph.node.insert(position, node)
    del graph.input[0]
    graph.input.extend(
        [
            helper.make_tensor_value_info("page", TensorProto.UINT8, ["height", "width", 3]),
            helper.make_tensor_value_info("quads", TensorProto.DOUBLE, ["count", 4, 2]),
            helper.make_tensor_value_info("boxes", TensorProto.DOUBLE, ["count", 4, 2]),
            helper.make_tensor_value_info("page_index", TensorProto.INT64, ["count"]),
            helper.make_tensor_value_info("valid_size", TensorProto.INT64, ["count", 2]),
            helper.make_tensor_value_info("size", TensorProto.INT64, [2]),
        ]
    )
    oneop.onnx.declare(model)
    return model


def alphabet(recogniser: onnx.ModelProto, folder: Path) -> list[str]:
    """What each class stands for. The characters are in the file, or in a text file beside it."""
    text = {item.key: item.value for item in recogniser.metadata_props}.get("character")
    lists = [] if text else list(folder.rglob("*.txt"))
    if not text and len(lists) != 1:
        raise ValueError(f"{folder}: expected one .txt file of characters, got {len(lists)}")
    return ["", *(text or lists[0].read_text("utf-8-sig")).splitlines(), " "]
