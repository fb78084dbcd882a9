"""Runtimes that are too old get a message. tools/test_compat.py runs this with them installed."""

import onnxruntime
import pytest
import torch  # noqa: F401

import oneop


def test_pytorch():
    with pytest.raises(oneop.LibraryError, match=r"needs PyTorch 2\.10 or later"):
        oneop.ops  # noqa: B018


def test_onnxruntime():
    with pytest.raises(Exception, match=r"needs ONNX Runtime 1\.20 or later, got 1\.19"):
        onnxruntime.SessionOptions().register_custom_ops_library(oneop.library_path())
