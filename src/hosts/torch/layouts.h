// PyTorch's C++ functions, and the layouts of their types, where the C interface has no twin.
#pragma once

#include <oneop/dtype.h>

#include "../common/platform.h"
#include "api.h"

namespace oneop::hosts::torch {

// Finds one of PyTorch's C++ functions, by its name in GCC's mangling, which macOS shares, or in
// Microsoft's.
template <class Function>
bool find(Function& function, const char* name, const char* on_windows = nullptr) {
  const char* own = by_system(name, name, on_windows != nullptr ? on_windows : name);
  return find_symbol(find_loaded("torch_cpu"), own, function);
}

// Takes a c10::TensorImpl.
using RequiresGrad = bool (*)(void* implementation);
inline bool find_requires_grad(RequiresGrad& function) {
  return find(function, "_ZNK3c1010TensorImpl13requires_gradEv",
              "?requires_grad@TensorImpl@c10@@QEBA_NXZ");
}

}  // namespace oneop::hosts::torch

namespace oneop::hosts::torch::layouts {

struct Extents {
  const int64_t* data;
  size_t size;
};

struct Tensor {  // owned, and so returned through memory, as an at::Tensor is
  void* implementation;

  Tensor(const Tensor&) = delete;
  ~Tensor() {
    api().aoti_torch_delete_tensor_object(bit_cast<AtenTensorHandle>(new void*(implementation)));
  }

  AtenTensorHandle handle() const { return bit_cast<AtenTensorHandle>(this); }
};

}  // namespace oneop::hosts::torch::layouts
