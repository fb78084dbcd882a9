// Declares as much of CUDA as clang-tidy needs to read a raw kernel where no toolkit is installed.
#pragma once

#include <cstdlib>

#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))

#include <__clang_cuda_builtin_vars.h>

struct dim3 {
  dim3(unsigned x, unsigned y = 1, unsigned z = 1);
};
using cudaStream_t = struct CUstream_st*;

extern "C" int cudaConfigureCall(dim3, dim3, size_t = 0, cudaStream_t = nullptr);
extern "C" int __cudaPushCallConfiguration(dim3, dim3, size_t = 0, cudaStream_t = nullptr);
__device__ float __shfl_xor_sync(unsigned, float, int);
extern "C" __device__ void* malloc(size_t);
extern "C" __device__ void free(void*);
__device__ float expf(float);
__device__ float fmaxf(float, float);
