"""Each ONNX export parses all of onnxscript's functions again, which takes a second. This has a
process do it once."""

import functools

import wrapt


@wrapt.when_imported("onnxscript._framework_apis.torch_2_5")  # the later releases' import from it
def _remember(module):
    module.get_torchlib_ops = functools.cache(module.get_torchlib_ops)
