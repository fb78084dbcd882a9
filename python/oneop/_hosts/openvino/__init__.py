"""OpenVINO."""

from oneop._hosts.common.host import Host

HOST = Host(
    "openvino",
    "OpenVINO",
    ("openvino",),
    "oneop_table",
    reads_onnx=True,
    checks={"openvino": "OpenVINO"},
)
