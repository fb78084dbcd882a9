"""NCReLU beside a copy, kernels beside their portable graphs, and crops beside the usual loop."""

import functools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray
from rows import Row, peak_memory, race
from torch import Tensor
from warp import geometry

import oneop
from oneop import ops


class _Call(torch.nn.Module):
    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(*inputs)


def _in_onnxruntime(
    function: Callable[..., Tensor], *inputs: Tensor, portable: bool = False
) -> Callable[[], Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Otherwise one session's idle threads spin on the cores while the other is timed.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        # This checks the result.
        oneop.onnx.export(_Call(function), inputs, path, portable=portable)
        session = oneop.onnx.session(path, options)
    feeds = {
        port.name: value.numpy() for port, value in zip(session.get_inputs(), inputs, strict=True)
    }
    return functools.partial(session.run, None, feeds)


def _twice(x: Tensor) -> Tensor:
    return torch.cat([x, x], 1)


def _plain_ncrelu(x: Tensor) -> Tensor:
    return torch.cat([x.clamp(min=0), x.clamp(max=0)], 1)


def ncrelu() -> Iterator[Row]:
    for name, shape in (("256 KB", (1, 64, 32, 32)), ("100 MB", (32, 64, 112, 112))):
        x = torch.randn(shape)
        assert torch.equal(ops.ncrelu(x), _plain_ncrelu(x))
        yield race(
            f"NCReLU, {name}",
            functools.partial(ops.ncrelu, x),
            {"cat([x, x], 1)": functools.partial(_twice, x)},
        )
        yield race(
            f"NCReLU, {name}, ONNX Runtime",
            _in_onnxruntime(ops.ncrelu, x),
            {"Concat": _in_onnxruntime(_twice, x)},
        )
    tiny = torch.randn(4, 3)
    yield race(
        "NCReLU, 4x3", lambda: ops.ncrelu(tiny), {"clamp, clamp, cat": lambda: _plain_ncrelu(tiny)}
    )


def portable_warp() -> Iterator[Row]:
    inputs = torch.rand(1, 3, 1080, 1920), torch.from_numpy(geometry("tilt", 1080, 1920)[0]).float()
    kernel, graph = (
        _in_onnxruntime(ops.warp_perspective, *inputs, portable=flag) for flag in (False, True)
    )
    yield race("warp in ONNX Runtime, 1x3x1080x1920", kernel, {"portable graph": graph})


def crops() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    frame = rng.integers(0, 256, (1080, 1920, 3), np.uint8)
    box = np.array([[0, 0], [319, 0], [319, 47], [0, 47]], np.float32)
    quads = box * rng.uniform(0.7, 1.3, (100, 1, 1)) + rng.normal(0, 5, (100, 4, 2))
    quads = (quads + rng.uniform(20, (1450, 980), (100, 1, 2))).astype(np.float32)
    mean, std = (
        np.array([123.7, 116.3, 103.5], np.float32),
        np.array([58.4, 57.1, 57.4], np.float32),
    )
    images, corners, target = (
        torch.from_numpy(frame)[None],
        torch.from_numpy(quads),
        torch.from_numpy(box),
    )
    index = torch.zeros(100, dtype=torch.int64)

    def ours() -> Tensor:
        matrices = ops.perspective_transform(corners, target)
        return ops.warp_crops(
            images, matrices, index, (48, 320), layout="nhwc", mean=mean.tolist(), std=std.tolist()
        )

    def loop() -> NDArray[np.float32]:
        patches = (
            cv2.warpPerspective(frame, cv2.getPerspectiveTransform(quad, box), (320, 48))
            for quad in quads
        )
        return np.stack(
            [((patch.astype(np.float32) - mean) / std).transpose(2, 0, 1) for patch in patches]
        )

    assert np.abs(ours().numpy() - loop()).max() < 1 / 57  # one level
    note = (
        f"peak MB: oneop {peak_memory(ours):.1f}, of which "
        f"the output is {ours().nbytes / 2**20:.1f}"
    )
    yield race("100 crops of 48x320 from 1080p", ours, {"OpenCV and NumPy loop": loop}, note=note)
