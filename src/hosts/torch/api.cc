// PyTorch's stable C interface, found in the running process so that nothing links to it.
#include "api.h"

#include <oneop/dtype.h>
#include <oneop/error.h>

#include "../common/platform.h"

namespace oneop::hosts::torch {
namespace {

void* open(const char* name) {
  void* handle = find_loaded(name);
  if (handle == nullptr)
    throw std::runtime_error(
        text("oneop: the library ", name, " is not loaded: import torch first"));
  return handle;
}

template <class Function>
void require(void* handle, const char* name, Function& function) {
  if (!find_symbol(handle, name, function)) {
    throw std::runtime_error(text("oneop needs PyTorch 2.10 or later: this one lacks ", name));
  }
}

#define ONEOP_REQUIRE(name) require(handle, #name, found.name);

Api load() {
  void* handle = open("torch_cpu");
  Api found;
  ONEOP_TORCH_FUNCTIONS(ONEOP_REQUIRE)
  for (int32_t dtype = 1; dtype < 32; ++dtype) {
    const std::string name = text("aoti_torch_dtype_", name_of(static_cast<DType>(dtype)));
    int32_t (*number)() = nullptr;
    if (find_symbol(handle, name.c_str(), number)) found.dtypes.emplace_back(number(), dtype);
  }
  return found;
}

CudaApi load_cuda() {
  void* handle = open("torch_cuda");
  CudaApi found;
  ONEOP_TORCH_CUDA_FUNCTIONS(ONEOP_REQUIRE)
  return found;
}

}  // namespace

int32_t Api::to_table(int32_t dtype) const {
  for (const auto& [theirs, ours] : dtypes) {
    if (theirs == dtype) return ours;
  }
  return 0;
}

int32_t Api::from_table(int32_t dtype) const {
  for (const auto& [theirs, ours] : dtypes) {
    if (ours == dtype) return theirs;
  }
  throw std::runtime_error(text("oneop: this PyTorch lacks ", name_of(static_cast<DType>(dtype))));
}

bool is_loaded() { return find_loaded("torch_cpu") != nullptr; }

const Api& api() {
  static const Api& loaded = *new Api(load());  // kernels may run while the process exits
  return loaded;
}

const CudaApi& cuda_api() {
  static const CudaApi loaded = load_cuda();
  return loaded;
}

void succeed(AOTITorchError status, const char* action) {
  if (status != AOTI_TORCH_SUCCESS)
    throw std::runtime_error(text("oneop: PyTorch failed to ", action));
}

}  // namespace oneop::hosts::torch
