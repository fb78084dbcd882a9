"""Huawei Ascend, through an AI CPU operator project or portable graphs."""

from oneop._hosts.common.host import Host

HOST = Host("ascend", "Ascend", reads_onnx=True, project="write an Ascend AI CPU operator project")
