"""Spares a process the work that each ONNX export would repeat: parsing all of onnxscript's
functions, and searching the tracer's millions of objects for garbage."""

import functools
import gc

import wrapt

gc.set_threshold(100_000)


@wrapt.when_imported("onnxscript._framework_apis.torch_2_5")  # the later releases' import from it
def _remember(module):
    module.get_torchlib_ops = functools.cache(module.get_torchlib_ops)
