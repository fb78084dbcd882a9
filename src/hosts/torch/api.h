// PyTorch's stable C interface, found in the running process so that nothing links to it.
#pragma once

#define TORCH_TARGET_VERSION 0x020A000000000000ULL  // 2.10
#define USE_CUDA                                    // declarations only
#include <torch/csrc/stable/c/shim.h>

#include <cstdint>
#include <utility>
#include <vector>

#define ONEOP_TORCH_FUNCTIONS(X)      \
  X(aoti_torch_abi_version)           \
  X(aoti_torch_copy_)                 \
  X(aoti_torch_delete_library_object) \
  X(aoti_torch_delete_tensor_object)  \
  X(aoti_torch_device_type_cpu)       \
  X(aoti_torch_device_type_cuda)      \
  X(aoti_torch_empty_strided)         \
  X(aoti_torch_get_data_ptr)          \
  X(aoti_torch_get_device_index)      \
  X(aoti_torch_get_device_type)       \
  X(aoti_torch_get_dim)               \
  X(aoti_torch_get_dtype)             \
  X(aoti_torch_get_sizes)             \
  X(aoti_torch_get_strides)           \
  X(aoti_torch_grad_mode_is_enabled)  \
  X(aoti_torch_is_defined)            \
  X(aoti_torch_library_def)           \
  X(aoti_torch_library_init_def)      \
  X(aoti_torch_library_init_impl)     \
  X(aoti_torch_new_tensor_handle)     \
  X(torch_delete_list)                \
  X(torch_delete_string)              \
  X(torch_get_const_data_ptr)         \
  X(torch_get_num_threads)            \
  X(torch_library_impl)               \
  X(torch_list_get_item)              \
  X(torch_list_size)                  \
  X(torch_parallel_for)               \
  X(torch_string_c_str)               \
  X(torch_string_length)

#define ONEOP_TORCH_CUDA_FUNCTIONS(X) \
  X(aoti_torch_create_cuda_guard)     \
  X(aoti_torch_delete_cuda_guard)     \
  X(aoti_torch_get_current_cuda_stream)

namespace oneop::hosts::torch {

#define ONEOP_MEMBER(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)

struct Api {
  ONEOP_TORCH_FUNCTIONS(ONEOP_MEMBER)

  // Between PyTorch's dtype numbers and the table's.
  int32_t to_table(int32_t dtype) const;
  int32_t from_table(int32_t dtype) const;

  std::vector<std::pair<int32_t, int32_t>> dtypes;  // PyTorch's, the table's
};

struct CudaApi {
  ONEOP_TORCH_CUDA_FUNCTIONS(ONEOP_MEMBER)
};

#undef ONEOP_MEMBER

bool is_loaded();
// Both throw if PyTorch is absent or too old.
const Api& api();
const CudaApi& cuda_api();

// The C interface reports failure by its return value alone.
void succeed(AOTITorchError status, const char* action);

}  // namespace oneop::hosts::torch
