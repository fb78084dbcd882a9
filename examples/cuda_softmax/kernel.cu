// An ordinary CUDA kernel and its launcher, which know nothing of oneop.
#include <cuda_runtime.h>

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace {

// Combines a value from each thread of the block, and gives the result to them all.
template <class Combine>
__device__ float across_block(float value, Combine combine) {
  extern __shared__ float from_warps[];
  for (int mask = 16; mask > 0; mask /= 2)
    value = combine(value, __shfl_xor_sync(~0U, value, mask));
  if (threadIdx.x % 32 == 0) from_warps[threadIdx.x / 32] = value;
  __syncthreads();
  value = from_warps[0];
  for (unsigned warp = 1; warp < blockDim.x / 32; ++warp) value = combine(value, from_warps[warp]);
  __syncthreads();  // the next call writes there again
  return value;
}

// A block takes each row.
__global__ void softmax(const float* x, float* y, int64_t rows, int64_t length) {
  for (int64_t row = blockIdx.x; row < rows; row += gridDim.x) {
    const float* in = x + row * length;
    float* out = y + row * length;
    float largest = -INFINITY;
    for (int64_t i = threadIdx.x; i < length; i += blockDim.x) largest = fmaxf(largest, in[i]);
    largest = across_block(largest, [](float a, float b) { return fmaxf(a, b); });
    float sum = 0;
    for (int64_t i = threadIdx.x; i < length; i += blockDim.x) sum += expf(in[i] - largest);
    sum = across_block(sum, [](float a, float b) { return a + b; });
    for (int64_t i = threadIdx.x; i < length; i += blockDim.x) out[i] = expf(in[i] - largest) / sum;
  }
}

}  // namespace

void launch_softmax(const float* x, float* y, int64_t rows, int64_t length, void* stream) {
  const auto blocks = static_cast<unsigned>(std::min<int64_t>(rows, 65535));
  const auto warps = static_cast<unsigned>(std::min<int64_t>((length + 127) / 128, 8));
  softmax<<<blocks, 32 * warps, warps * sizeof(float), static_cast<cudaStream_t>(stream)>>>(
      x, y, rows, length);
}
