// The parts of the core that only the table calls. All report failure by throwing.
#pragma once

#include <oneop/detail/definition.h>

#include <string>
#include <vector>

namespace oneop::core {

using detail::Definition;

// declaration.cc: an author's mistakes, found when the library loads.
void check_name(const char* what, const std::string& name);
void complete(Definition& definition);
void check_backward(const Definition& backward, const Definition* forward);

// arguments.cc: a caller's mistakes, found at each call.
void check_attributes(const Definition& definition, const OneopValue* values);
void infer(const Definition& definition, const OneopValue* values, const OneopShape* inputs,
           OneopShape* outputs);
bool wanted(const Definition& definition, const OneopValue* values, size_t output);

// execution.cc
int64_t workspace(const Definition& definition, const OneopValue* values, const OneopTensor* inputs,
                  const OneopTensor* outputs, const OneopContext& context);
void run(const Definition& definition, const OneopValue* values, const OneopTensor* inputs,
         const OneopTensor* outputs, const OneopContext& context);

// dtype.cc: the dtype in `mask` with this name, or unknown.
DType dtype_named(const std::string& name, uint32_t mask);

}  // namespace oneop::core
