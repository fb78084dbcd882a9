"""TensorRT, through plugins or portable graphs."""

from oneop._hosts.common.host import Host

HOST = Host(
    "tensorrt",
    "TensorRT",
    ("tensorrt", "tensorrt-rtx"),
    "getCreators",
    needs_sdk=True,
    reads_onnx=True,
)
