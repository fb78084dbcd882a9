# The TensorRT host.
# No registry has NVIDIA's headers, so the part that needs them is compiled on the author's machine.
oneop_host(tensorrt
  SOURCES node.cc
  SDK_HEADER NvInferRuntime.h SDK_SOURCES plugin.cc SDK_EXPORTS getCreators setLoggerFinder)
