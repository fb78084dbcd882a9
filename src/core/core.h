// What the functions of the C table (table.h) call inside the core. All report failure by throwing.
#pragma once

#include <oneop/detail/plan.h>
#include <oneop/table.h>

#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace oneop::core {

using detail::Definition;
using detail::Port;

template <class... Parts>
void insist(bool holds, const Parts&... message) {
  if (!holds) throw std::logic_error(text(message...));
}

// Whether a set, as bits, has n in it.
inline bool has(uint64_t set, size_t n) { return (set >> n & 1U) != 0; }

// The position of the port or attribute with this name, or -1.
template <class Item>
int position_of(const std::vector<Item>& items, const std::string& name) {
  for (size_t i = 0; i < items.size(); ++i) {
    if (name == items[i].name) return static_cast<int>(i);
  }
  return -1;
}

inline bool is_mutated(const Port& port) { return (port.flags & ONEOP_MUTATED) != 0; }
// The output that holds the new values of a mutated input.
size_t output_for(const Definition& definition, size_t input);

// declaration.cc: an author's mistakes, found when the library loads.
void check_name(const char* what, const std::string& name);
// `names` keeps the strings that this makes.
void complete(Definition& definition, std::deque<std::string>& names);
// Where an input or an attribute stands among all the arguments.
int32_t input_position(const Definition& definition, size_t input);
int32_t attribute_position(const Definition& definition, size_t attribute);

// onnx_types.cc: a type that ONNX has itself gets the library's name in front, and becomes the
// alias.
void complete_onnx_type(Definition& definition, const char* library);

// named_axes.cc: reads shape(), and the modifiers that name axes. `texts` keeps the strings that
// this makes.
void complete_named_axes(Definition& definition, std::deque<std::string>& texts);

// batch_axes.cc: checks those that an operator declares, and adds those that follow from them.
void complete_batch_axes(Definition& definition);
inline bool takes_leading_axes(std::string_view axes) { return axes.substr(0, 3) == "..."; }

// wiring.cc: what each argument of a backward operator is to its forward, found from their names.
struct Wire {
  OneopWiring wiring = ONEOP_UNWIRED;
  int32_t to = -1;
};
struct Wires {
  std::vector<Wire> inputs, outputs, attributes;
};
// A forward operator has no `forward`, and its arguments stay unwired.
Wires wire(const Definition& definition, const Definition* forward);
// Gives a backward operator the axes, named and batch, of the tensors that its own are wired to.
void inherit_axes(Definition& backward, const Definition& forward, const Wires& wires,
                  std::deque<std::string>& texts);
// The input of a backward operator of which `output` is the gradient, or -1 if it does not take it.
int differentiated_input(const Definition& backward, const Port& output);

// derived.cc: whether the derived backward operator takes or gives the gradient of tensor n.
bool has_gradient(const Definition& forward, size_t n);
// Whether it takes output n itself: the winners of a MaxOut or a MinOut that has a gradient.
bool is_saved(const Definition& forward, size_t n);
// Declares the backward of a differentiable() operator. `names` keeps its strings.
void derive_backward(const Definition& forward, Definition& backward,
                     std::deque<std::string>& names);

// tangent.cc: declares the tangent operator of a twice_differentiable() one. `tangent` comes as a
// copy of that, from before complete().
void derive_tangent(const Definition& forward, Definition& tangent, std::deque<std::string>& names);
// The forward's inputs that have a tangent, in order.
std::vector<size_t> inputs_with_tangents(const Definition& forward);
void apply_tangent_rule(const Definition& tangent, const OneopValue* values, Shape* shapes);

// calls.cc: the table's functions, which alone do not throw.
int32_t check_call(OneopCall* call);
int32_t infer_call(OneopCall* call);
int32_t measure_workspace(OneopCall* call);
int32_t run_call(OneopCall* call);
int32_t download_call(OneopCall* call);

// arguments.cc: a caller's mistakes, found at each call.
void check_attributes(const Definition& definition, const OneopValue* values);
void infer(const Definition& definition, const OneopValue* values, const OneopShape* inputs,
           OneopShape* outputs);
bool wanted(const Definition& definition, const OneopValue* values, size_t output);

// counted.cc: outputs whose size depends on the data.
void resolve_counts(Definition& definition);
void check_counted_shapes(const Definition& definition, const OneopShape* outputs);
// After a kernel has run on the CPU.
void check_counts(const Definition& definition, const Tensor* outputs);

// shape_rule.cc. `shapes` are the inputs', and then room for the outputs'.
void apply_shape_rule(const Definition& definition, const OneopValue* values, Shape* shapes);
Shape broadcast_shape(const Shape* shapes, size_t count);

// domain.cc: the axis of a tensor that has this name, or -1.
int axis_named(const Port& port, const Layout& tensor, int name);
// Its extent in a call.
int64_t extent_named(const Definition& definition, const Tensor* tensors, int name);
// The value of an integer attribute, or else its default.
inline Extent extent_given(const detail::Attribute& attribute, const OneopValue& value) {
  return Extent(value.kind == ONEOP_NONE ? attribute.fallback.ints[0] : value.ints[0]);
}
// Bit n is set if the tensor has a part of its own for each index of the domain's axis n.
uint32_t axes_that_split(const detail::Domain& domain, const Port& port, const Layout& tensor);

// cost.cc: calls run(begin, end) on the host's threads, for stretches that cover the pieces.
struct Job {
  int64_t pieces;
  int64_t least_elements, most_elements;  // that they work on, between them
};
using Pieces = std::function<void(int64_t, int64_t)>;
void share_by_cost(const Context& context, const Job& job, const Pieces& run);

// execution.cc
int64_t workspace(const Definition& definition, const OneopValue* values, const OneopTensor* inputs,
                  const OneopTensor* outputs, const OneopContext& context);
void run(const Definition& definition, const OneopValue* values, const OneopTensor* inputs,
         const OneopTensor* outputs, const OneopContext& context);

// dtype.cc: the dtype in `mask` with this name, or unknown.
DType dtype_named(const std::string& name, uint32_t mask);

}  // namespace oneop::core
