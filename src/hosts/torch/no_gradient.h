// What autograd does with an operator until oneop.load gives it a gradient.
//
// PyTorch's C interface cannot register a gradient, and by default PyTorch would leave out the
// operator's share with only a warning. Here the forward pass runs, and the backward pass raises.
#pragma once

#include "../common/call.h"
#include "api.h"

namespace oneop::hosts::torch {

// Registers that for every operator, in a handle for the dispatcher's key "Autograd".
void refuse_gradients(TorchLibraryHandle autograd);

}  // namespace oneop::hosts::torch
