// The layouts of the PyTorch types that its C++ functions take, where the C interface has no twin.
#pragma once

#include <oneop/dtype.h>

#include "api.h"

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
