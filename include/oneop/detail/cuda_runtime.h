// The calls that the toolkit makes to the CUDA runtime, and the wording of their failures.
#pragma once

#include <cuda_runtime.h>
#include <oneop/context.h>
#include <oneop/error.h>

#include <stdexcept>
#include <string>

namespace oneop::cuda {
namespace detail {

inline std::string release_name(int version) {
  return text(version / 1000, ".", version % 1000 / 10);
}

// What to do about the failures that come from a library meeting another machine than its
// builder's.
inline std::string cure_for(cudaError_t status) {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  const std::string built =
      text(". This library was built with CUDA ", release_name(CUDART_VERSION));
  if (status == cudaErrorInsufficientDriver && driver == 0) {
    return text(built, ", and there is no NVIDIA driver. Install one");
  }
  if (status == cudaErrorInsufficientDriver || status == cudaErrorCallRequiresNewerDriver ||
      status == cudaErrorUnsupportedPtxVersion) {
    return text(built, ", and the driver supports CUDA ", release_name(driver),
                ". Update the driver, or build again with an nvcc no newer than that");
  }
  if (status != cudaErrorNoKernelImageForDevice) return "";
  int device = 0;
  int major = 0;
  int minor = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device);
  cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device);
  return text(". This GPU is sm_", major, minor,
              ". Build again with ONEOP_CUDA_ARCHITECTURES=", major, minor);
}

}  // namespace detail

// Throws unless a call to the CUDA runtime succeeded. The host reports it under the operator's
// name.
inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  const std::string cure = detail::cure_for(status);
  cudaGetLastError();  // or the next operator would be blamed too
  throw std::runtime_error(text("CUDA: ", cudaGetErrorString(status), cure));
}

// The host's stream, on which all work must be queued.
inline cudaStream_t stream(const Context& context) {
  return static_cast<cudaStream_t>(context.stream());
}

namespace detail {

using cuda::check;

// Not every host makes the tensors' device the current one before it calls a kernel.
inline void select_device(const Context& context) {
  int current = 0;
  check(cudaGetDevice(&current));
  const int wanted = context.device_index();
  if (wanted >= 0 && wanted != current) check(cudaSetDevice(wanted));
}

inline void download(const Context& context, void* to, const void* from, size_t bytes) {
  select_device(context);
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream(context)));
  check(cudaStreamSynchronize(stream(context)));
}

}  // namespace detail
}  // namespace oneop::cuda
