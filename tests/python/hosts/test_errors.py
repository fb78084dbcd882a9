"""Bad arguments get one clear message, in every runtime, and harm nothing."""

import re

import pytest
import torch
from onnx import helper
from support import node_model, run_onnx

import oneop
from oneop import ops

TYPES = {op.name: op for op in oneop.load(oneop.library_path())._file.forward_operators}
IMAGE, EYE, INDEX = torch.ones(2, 3, 4, 5), torch.eye(3), torch.zeros(1, dtype=torch.int64)
BAD_CALLS = [
    ("ncrelu", [IMAGE.int()], {}, "x: expected float16, bfloat16, float32 or float64, got int32"),
    ("ncrelu", [IMAGE], {"dim": 4}, "dim: expected an axis of x, from -4 to 3, got 4"),
    ("ncrelu", [torch.tensor(1.0)], {}, "x: expected at least one axis, got []"),
    ("ncrelu", [torch.ones([1] * 9)], {}, "x: expected at most 8 axes, got 9"),
    (
        "lltm_cell",
        [EYE, EYE],
        {},
        "gates: expected shape [B, 3*S], where S is 3 as in cell, got [3, 3]",
    ),
    ("lltm_cell", [EYE, EYE[:, :1].double()], {}, "cell: expected float32 like gates, got float64"),
    (
        "warp_perspective",
        [EYE[0], EYE],
        {},
        "image: expected shape [H, W], [C, H, W] or [N, C, H, W], got [3]",
    ),
    (
        "warp_perspective",
        [IMAGE, EYE[:2]],
        {},
        "matrix: expected shape [3, 3] or [N, 3, 3], got [2, 3]",
    ),
    (
        "warp_perspective",
        [IMAGE, EYE.half()],
        {},
        "matrix: expected float32 or float64, got float16",
    ),
    (
        "warp_perspective",
        [IMAGE, EYE.repeat(3, 1, 1)],
        {},
        "matrix: expected one matrix, or one for each image, got [3, 3, 3]",
    ),
    (
        "warp_perspective",
        [IMAGE, EYE],
        {"interpolation": "area"},
        "interpolation: expected 'nearest', 'linear', 'cubic', 'bilinear' or 'bicubic', got 'area'",
    ),
    ("warp_perspective", [IMAGE, EYE], {"size": [4]}, "size: expected 2 numbers, got 1"),
    (
        "warp_perspective",
        [IMAGE, EYE],
        {"size": [4, -1]},
        "size: expected no negative extent, got -1",
    ),
    (
        "warp_perspective",
        [IMAGE, EYE],
        {"size": [2**40, 2**40]},
        "warped: expected a size of at most 2^60 bytes",
    ),
    (
        "warp_perspective",
        [IMAGE, EYE],
        {"border_value": [1.0, 2.0]},
        "border_value: expected one number, or one for each of 3 channels, got 2 numbers",
    ),
    ("warp_affine", [IMAGE, EYE], {}, "matrix: expected shape [2, 3] or [N, 2, 3], got [3, 3]"),
    ("perspective_transform", [EYE, EYE], {}, "source: expected shape [..., 4, 2], got [3, 3]"),
    (
        "warp_crops",
        [IMAGE, EYE[None], INDEX],
        {"size": [2, 2], "std": [0.0]},
        "std: expected numbers that can be divided by, got 0",
    ),
    (
        "warp_crops",
        [IMAGE, EYE[None], INDEX.repeat(2)],
        {"size": [2, 2]},
        "image_index: expected shape [K], one index for each matrix, got [2]",
    ),
]


@pytest.mark.parametrize(("name", "inputs", "attributes", "message"), BAD_CALLS)
def test_the_same_message_everywhere(name, inputs, attributes, message):
    pattern = re.escape(f"oneop::{name}: {message}")
    for device in ("cpu", "meta"):
        with pytest.raises(ValueError, match=f"^{pattern}"):
            getattr(ops, name)(*[tensor.to(device) for tensor in inputs], **attributes)
    operator = TYPES[name]
    with pytest.raises(Exception, match=pattern):
        run_onnx(
            node_model(operator.onnx_type, inputs, len(operator.outputs), **attributes), *inputs
        )


def test_a_session_stays_usable():
    model = node_model("WarpPerspective", [(torch.float32, None)] * 2)
    session = oneop.onnx.session(model.SerializeToString())
    for inputs in ((IMAGE, EYE[:2]), (IMAGE[None], EYE)):
        with pytest.raises(Exception, match="oneop::warp_perspective: "):
            run_onnx(session, *inputs)
        assert torch.equal(run_onnx(session, IMAGE, EYE)[0], IMAGE)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"size": 4}, "size: expected a list of ints, got an int"),
        ({"size": [4.0, 4.0]}, "size: expected a list of ints, got a list of floats"),
        ({"size": "4x4"}, "size: expected a list of ints, got a string"),
        ({"border": 1}, "border: expected a string, got an int"),
        ({"border": ["wrap"]}, "border: expected a string, got a value of another type"),
        ({"border": b"\xff" * 5000}, "border: expected 'constant', "),
        ({"inverse": 2}, "inverse: expected 0 to 1, got 2"),
        (
            {"inverse": helper.make_tensor("t", 7, [], [1])},
            "inverse: expected a bool, got a value of another type",
        ),
    ],
)
def test_mistyped_onnx_attributes(attributes, message):
    with pytest.raises(
        Exception, match=re.escape(f"WarpPerspective node: oneop::warp_perspective: {message}")
    ):
        run_onnx(node_model("WarpPerspective", [IMAGE, EYE], **attributes), IMAGE, EYE)


def test_a_missing_required_attribute():
    with pytest.raises(
        Exception, match=r"WarpCrops node: .* size: expected a list of ints, got nothing"
    ):
        run_onnx(node_model("WarpCrops", [IMAGE, EYE[None], INDEX]), IMAGE, EYE[None], INDEX)


def test_running_out_of_memory_in_onnx_runtime():
    size = [2**24, 2**24]
    with pytest.raises(Exception, match="oneop::warp_perspective: warped: out of memory"):
        run_onnx(node_model("WarpPerspective", [IMAGE, EYE], size=size), IMAGE, EYE)


def test_inputs_on_different_devices():
    with pytest.raises(ValueError, match="matrix: expected a tensor on cpu like image, got meta"):
        ops.warp_perspective(IMAGE, EYE.to("meta"))


def test_backward_operators_check_their_arguments_too():
    with pytest.raises(
        (ValueError, RuntimeError), match="grad_y: expected the shape of the output"
    ):
        torch.ops.oneop.ncrelu_backward(IMAGE, IMAGE)
    with pytest.raises((ValueError, RuntimeError), match="no gradient for an image of integers"):
        torch.ops.oneop.warp_perspective_backward(IMAGE.byte(), IMAGE.byte(), EYE)
