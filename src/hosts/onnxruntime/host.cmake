# The ONNX Runtime host.
# The headers are the oldest supported release's, so that the host cannot use anything newer.
oneop_host(onnxruntime
  SOURCES kernel.cc register.cc shapes.cc
  EXPORTS RegisterCustomOps
  HEADER onnxruntime_c_api.h MATCHING "define ORT_API_VERSION [2-9][0-9]"
  PACKAGE "onnxruntime-cpp 1.20.1 *cpu" KEEP include)
