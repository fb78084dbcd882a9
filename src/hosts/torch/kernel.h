// The boxed kernel that serves every operator.
#pragma once

#include <oneop/table.h>

#include "api.h"

namespace oneop::hosts::torch {

// Consumes the arguments on the stack and leaves the results there. PyTorch turns a refused
// argument into ValueError or RuntimeError, depending on its release.
void run_boxed(const OneopSignature& op, StableIValue* stack);

}  // namespace oneop::hosts::torch

// Beside oneop_register_torch(), these are for the Python package.
extern "C" {
// The message with which a kernel last refused an argument in this thread, or "".
ONEOP_EXPORT const char* oneop_torch_last_refusal();
// Withdraws the operators, so that a rebuilt library can take their names.
ONEOP_EXPORT void oneop_unregister_torch();
}
