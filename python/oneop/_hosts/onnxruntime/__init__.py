"""ONNX Runtime."""

from oneop._hosts.common.host import Host

HOST = Host(
    "onnxruntime",
    "ONNX Runtime",
    ("onnxruntime", "onnxruntime-gpu"),
    "RegisterCustomOps",
    reads_onnx=True,
    checks={"onnxruntime": "ONNX Runtime", "portable": "portable"},
)
