// The boxed kernel that serves every operator.
#pragma once

#include <oneop/table.h>

#include <memory>

#include "../common/call.h"
#include "api.h"

namespace oneop::hosts::torch {

struct Release {
  void operator()(AtenTensorHandle tensor) const { api().aoti_torch_delete_tensor_object(tensor); }
  void operator()(StableListHandle list) const { api().torch_delete_list(list); }
  void operator()(StringHandle string) const { api().torch_delete_string(string); }
  void operator()(CUDAGuardHandle guard) const { cuda_api().aoti_torch_delete_cuda_guard(guard); }
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;
using OwnedTensor = Owned<AtenTensorHandle>;

// Checks the arguments, allocates the outputs and runs the kernel. An absent input is null.
void execute(const OneopSignature& op, const Attributes& attributes, OwnedTensor* inputs,
             OwnedTensor* outputs);

// Consumes the arguments on the stack and leaves the results there. PyTorch turns a refused
// argument into ValueError or RuntimeError, depending on its release.
void run_boxed(const OneopSignature& op, StableIValue* stack);

}  // namespace oneop::hosts::torch

// Beside oneop_register_torch(), these are for the Python package.
extern "C" {
// The message with which a kernel last refused an argument in this thread, or "".
ONEOP_EXPORT const char* oneop_torch_last_refusal();
// Why the mutated ones among these inputs cannot all be written, or null. It reads no data.
ONEOP_EXPORT const char* oneop_torch_check_overlap(const OneopSignature* op,
                                                   const OneopTensor* inputs);
// Withdraws the kernels of no_gradient.h, to make room for real gradients.
ONEOP_EXPORT void oneop_torch_yield_autograd();
// Withdraws the operators, so that a rebuilt library can take their names.
ONEOP_EXPORT void oneop_unregister_torch();
}
