"""One library gives the same bits and the same refusals in every host."""

import jax
import numpy as np
import pytest
import torch
from calls import CALLS, arrays, as_tuple, function, without_padding
from support import Call, node_model, run_onnx

import oneop
from oneop._hosts.openvino.bridge import own_core


@pytest.mark.parametrize("name", CALLS)
def test_the_same_bits_in_all_five(name, tmp_path):
    inputs, settings = CALLS[name]
    present = [x for x in inputs if x is not None]
    in_torch = function(name)

    def model(*tensors):
        rest = iter(tensors)
        return in_torch(*[x if x is None else next(rest) for x in inputs], **settings)

    path = tmp_path / "m.onnx"
    oneop.onnx.export(Call(model), tuple(present), path, dynamo=False, check=False)
    with jax.enable_x64(True):
        found = {
            host: as_tuple(function(name, host)(*arrays(inputs), **settings))
            for host in ("numpy", "jax")
        }
        found["jax"] = without_padding(name, found["jax"])
    found["onnxruntime"] = run_onnx(path, *present)
    found["openvino"] = own_core().compile_model(path, "CPU")(arrays(present)).to_tuple()

    def bits(outputs):
        return [(np.asarray(y).dtype, y.shape[:], np.asarray(y).tobytes()) for y in outputs]

    expected = bits(as_tuple(model(*present)))
    assert [host for host, outputs in found.items() if bits(outputs) != expected] == []


IMAGE, EYE = torch.ones(1, 1, 4, 4), torch.eye(3)


@pytest.mark.parametrize(
    ("inputs", "settings", "message"),
    [
        ([IMAGE, EYE[:2]], {}, "matrix: expected shape [3, 3] or [N, 3, 3], got [2, 3]"),
        ([IMAGE, EYE.half()], {}, "matrix: expected float32 or float64, got float16"),
        ([IMAGE, EYE], {"size": [4]}, "size: expected 2 numbers, got 1"),
        ([IMAGE, EYE], {"size": [4, -1]}, "size: expected no negative extent, got -1"),
        ([IMAGE, EYE], {"layout": "hwc"}, "layout: expected 'nchw' or 'nhwc', got 'hwc'"),
    ],
)
def test_the_same_refusal_in_all_five(inputs, settings, message):
    message = f"oneop::warp_perspective: {message}"
    for host in ("torch", "numpy", "jax"):
        with pytest.raises(oneop.ArgumentError) as refusal:
            function("warp_perspective", host)(
                *(inputs if host == "torch" else arrays(inputs)), **settings
            )
        assert str(refusal.value) == message
    model = node_model("WarpPerspective", inputs, **settings)
    for run in (
        lambda: run_onnx(model, *inputs),
        lambda: own_core().read_model(model.SerializeToString()),
    ):
        with pytest.raises(Exception, match="warp_perspective") as refusal:
            run()
        assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"image": "photo.png"}, "image: expected a tensor, got str"),
        ({"matrix": None}, "matrix: expected a tensor, got nothing"),
        ({"matrix": {}}, "matrix: expected a tensor, got dict"),
        ({"size": 4}, "size: expected a list of ints, got an int"),
        ({"size": (4.5, 4)}, "size: expected a list of ints, got a list of floats"),
        ({"size": "big"}, "size: expected a list of ints, got a string"),
        ({"size": (2**70, 1)}, "size: expected a list of ints, got a value of another type"),
        ({"border": 1}, "border: expected a string, got an int"),
        ({"border": None}, "border: expected a string, got a value of another type"),
        (
            {"border_value": ["red"]},
            "border_value: expected a list of floats, got a value of another type",
        ),
        ({"inverse": "yes"}, "inverse: expected a bool, got a string"),
    ],
    ids=str,
)
@pytest.mark.parametrize("host", ["torch", "torch with a gradient", "numpy", "jax"])
def test_a_wrong_python_type(host, changes, message):
    inputs = [IMAGE, EYE.clone().requires_grad_()] if " " in host else [IMAGE, EYE]
    given = dict(
        zip(("image", "matrix"), inputs if "torch" in host else arrays(inputs), strict=True)
    )
    with pytest.raises(oneop.ArgumentError) as refusal:
        function("warp_perspective", host.split()[0])(**given | changes)
    assert str(refusal.value) == f"oneop::warp_perspective: {message}"


def test_an_unknown_host():
    with pytest.raises(ValueError, match="host: expected one of torch, numpy, jax, got 'tf'"):
        oneop.load(oneop.library_path(), host="tf")
