// PyTorch's conventions for errors and determinism, which its C interface does not reach.
//
// These use C++ symbols, whose mangled names pin their signatures. Where a release lacks one, they
// settle for a standard exception, or for no demand.
#pragma once

#include <string>

#include "../common/call.h"

namespace oneop::hosts::torch {

enum class Failure { none, refusal, out_of_memory, other };

// Throws an exception that PyTorch can catch. It may come from PyTorch's C++ library, whose
// exceptions run no destructor of ours on Windows, so the callers must have none waiting.
[[noreturn]] void raise(Failure kind, const char* message);

// Finds out why PyTorch would not allocate `tensor`, and throws that: OutOfMemory if it is so.
[[noreturn]] void raise_allocation_failure(const std::string& subject, const OneopTensor& tensor,
                                           int32_t device_type, int32_t device_index);

// Whether torch.use_deterministic_algorithms is on. With warn_only=True, a kernel that cannot
// comply gets PyTorch's warning in place of the demand.
bool demands_determinism(const OneopSignature& op, int32_t device);

}  // namespace oneop::hosts::torch
