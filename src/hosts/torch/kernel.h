// The boxed kernel that serves every operator.
#pragma once

#include <oneop/c_api.h>

#include "api.h"

namespace oneop::hosts::torch {

// Consumes the arguments on the stack and leaves the results there. PyTorch turns the exceptions
// into ValueError and RuntimeError.
void run_boxed(const OneopOperator& op, StableIValue* stack);

}  // namespace oneop::hosts::torch
