// All of the Ascend host that needs none of Huawei's headers. The other files only translate.
#pragma once

#include <vector>

#include "../common/call.h"

namespace oneop::hosts::ascend {

// Throws if the library has no such operator.
const OneopSignature& find_operator(const char* name);

// Between the table's dtypes and the numbers that the graph engine and the AI CPU share.
int32_t to_table(int32_t ascend_dtype);
int32_t from_table(int32_t dtype);

// A tensor's description, where -1 is an unknown extent and the shape {-2} an unknown rank.
struct Description {
  int32_t dtype;
  std::vector<int64_t> shape;
  bool present;
};

// The shape rule, for the prototype.
std::vector<Description> infer(const OneopSignature& op, const Attributes& attributes,
                               const std::vector<Description>& inputs);

// Checks the call and runs the CPU kernel on one core. The AI CPU offers no workspace, so this
// allocates one. Returns 0, or 1 for a bad argument, or 2 for another failure, as a kernel must.
uint32_t run(const char* name, std::vector<Value> attributes,
             const std::vector<OneopTensor>& inputs, const std::vector<OneopTensor>& outputs,
             std::string& error);

}  // namespace oneop::hosts::ascend
