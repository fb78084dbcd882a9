// Attributes whose values a graph computes. They are a node's last inputs.
#pragma once

#include <string_view>

#include "call.h"

namespace oneop::hosts {

// The node's string attribute that names them, in order, with commas between.
// python/oneop/_hosts/common/nodes.py has its twin.
constexpr const char* kRunTimeAttributes = "oneop_run_time_attributes";

// Any number or list of numbers can be one.
bool can_be_input(const OneopAttributeInfo& attribute);

// The positions among the operator's attributes of those in `names`. Throws on a bad name.
std::vector<int> run_time_attributes(const OneopSignature& op, std::string_view names);

// How many of a node's inputs are tensors of the operator. Throws if that cannot be.
int tensor_inputs(const OneopSignature& op, size_t inputs, size_t run_time);

// The value that a dense tensor on the device of `where` gives an attribute. Throws if it has too
// many axes. What does not convert stays what it is, for the core to refuse.
Value value_from(const OneopSignature& op, const OneopAttributeInfo& attribute,
                 const OneopTensor& tensor, const OneopContext& where = {});

// Before those at `unknown` have values, a shape rule needs some that the operator's check() takes.
// If it refuses `values`, this tries other numbers there. Failing that, it returns them as they
// are.
std::vector<Value> first_accepted(const OneopSignature& op, std::vector<Value> values,
                                  const std::vector<int>& unknown);

// A node may hold a constant for such an attribute too: the value for which its exporter worked out
// the rest of the graph's shapes. Throws if the call, after infer(), has other shapes than those.
void expect_exported_shapes(const Call& call, const std::vector<Value>& constants,
                            const std::vector<int>& run_time);

}  // namespace oneop::hosts
