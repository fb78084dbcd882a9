// Declares the tangent operator of a twice_differentiable() one, and applies its shape rule.
#include <algorithm>

#include "core.h"

namespace oneop::core {
namespace {

void check_forward(const Definition& forward) {
  for (const Port& input : forward.inputs) {
    insist(!is_mutated(input), input.name,
           ": twice_differentiable() cannot follow an input that is changed in place");
  }
  insist(forward.elementwise || forward.derivation.accesses[forward.inputs.size()].writable,
         forward.outputs[0].name, ": twice_differentiable() needs the first output as Out<T>");
  // Its backward operator takes the most.
  size_t tensors = forward.inputs.size();
  for (size_t n = 0; n < forward.tensor_count(); ++n) tensors += has_gradient(forward, n) ? 1 : 0;
  insist(tensors <= ONEOP_MAX_TENSORS, "twice_differentiable() allows ", ONEOP_MAX_TENSORS,
         " tensors, where each floating-point input counts twice. This has ", tensors);
}

}  // namespace

std::vector<size_t> inputs_with_tangents(const Definition& forward) {
  std::vector<size_t> inputs;
  for (size_t n = 0; n < forward.inputs.size(); ++n) {
    if (has_gradient(forward, n)) inputs.push_back(n);
  }
  return inputs;
}

void derive_tangent(const Definition& forward, Definition& tangent,
                    std::deque<std::string>& names) {
  check_forward(forward);
  const auto rename = [&](Port& port) {
    port.name = names.emplace_back(text("tangent_", port.name)).c_str();
  };
  tangent.name = forward.name + "_tangent";
  tangent.onnx_type = forward.onnx_type + "Tangent";
  tangent.tangent_of = &forward;
  tangent.appended = 0;
  for (detail::Attribute& attribute : tangent.attributes) attribute.appended = 0;
  for (Port& input : tangent.inputs) {
    input.appended = 0;
    input.autocast = ONEOP_KEEP;
  }
  for (const size_t n : inputs_with_tangents(forward)) {
    Port slopes = tangent.inputs[n];
    rename(slopes);
    slopes.indexes = false;
    tangent.inputs.push_back(slopes);
  }
  for (size_t n = 0; n < tangent.outputs.size(); ++n) {
    if (has_gradient(forward, forward.inputs.size() + n)) rename(tangent.outputs[n]);
  }
  tangent.source_devices = tangent.nondeterministic = 0;
  tangent.workspace = nullptr;
  tangent.derivation = {};
  forward.derivation.define_tangent(tangent);
}

void apply_tangent_rule(const Definition& tangent, const OneopValue* values, Shape* shapes) {
  const Definition& forward = *tangent.tangent_of;
  std::vector<Shape> own(shapes, shapes + forward.inputs.size());
  own.resize(forward.tensor_count());
  apply_shape_rule(forward, values, own.data());
  size_t place = forward.inputs.size();
  for (const size_t n : inputs_with_tangents(forward)) {
    if (shapes[place].present() != shapes[n].present()) {
      reject(tangent.inputs[place].name, "a tensor just if its input is given", shapes[place]);
    }
    if (shapes[n].present()) shapes[place].require_like(shapes[n], "the shape of its input");
    ++place;
  }
  std::copy_n(&own[forward.inputs.size()], forward.outputs.size(), shapes + place);
}

}  // namespace oneop::core
