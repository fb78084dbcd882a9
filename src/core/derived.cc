// Declares the backward operator of a differentiable() one.
#include <oneop/detail/elements.h>

#include "core.h"

namespace oneop::core {
namespace {

using detail::Access;

bool is_auxiliary(const Port& port) { return (port.flags & ONEOP_AUXILIARY) != 0; }
bool may_be_floating(const Port& port) { return (port.dtypes & kAnyFloat) != 0; }

void infer_gradients(const Definition& self, const OneopValue* values, Shape* shapes) {
  const Definition& forward = *self.derived_from;
  const size_t inputs = forward.inputs.size(), first = self.inputs.size() - inputs;
  std::vector<Shape> own(shapes + first, shapes + first + inputs);
  own.resize(forward.tensor_count());
  apply_shape_rule(forward, values, own.data());
  Shape* upstream = shapes;
  Shape* gradient = shapes + self.inputs.size();
  for (size_t n = 0; n < own.size(); ++n) {
    if (!has_gradient(forward, n) && !is_saved(forward, n)) continue;
    if (n < inputs) {
      *gradient++ = shapes[first + n];
    } else {
      (upstream++)->require_like(own[n], "the shape of the output");
    }
  }
}

int64_t shares_workspace(const Definition& self, const OneopValue* /*values*/,
                         const Context& context, Tensor* tensors) {
  const Definition& forward = *self.derived_from;
  return detail::BroadcastGradients(context, tensors, static_cast<int>(forward.outputs.size()),
                                    static_cast<int>(forward.inputs.size()))
      .workspace_bytes();
}

void check_element(const Definition& forward) {
  for (const Port& output : forward.outputs) {
    insist(!is_auxiliary(output), output.name,
           ": a derived gradient reads no output, so none can be auxiliary()");
  }
  for (const Port& input : forward.inputs) {
    insist((input.flags & ONEOP_OPTIONAL) == 0, input.name, ": element() has no optional input");
  }
}

// Refuses what the backward kernel of `at` or `row` could not follow.
void check_loops(const Definition& forward) {
  const std::vector<Access>& accesses = forward.derivation.accesses;
  for (const Port& input : forward.inputs) {
    insist(!is_mutated(input), input.name,
           ": differentiable() cannot follow an input that at() or row() changes in place. Return "
           "the new values as an output, or write a backward operator");
  }
  bool any = false;
  for (size_t n = 0; n < forward.tensor_count(); ++n) {
    const Port& port = forward.port(n);
    const bool input = n < forward.inputs.size();
    insist(accesses[n].tracked || !may_be_floating(port) || is_auxiliary(port), port.name,
           ": its gradient would be lost, since the kernel takes it as a type that T has no part "
           "in. Write oneop::Tracked<float, T> in place of float, or oneop::Tracked<Tensor, T> in "
           "place of Tensor");
    insist(!accesses[n].tracked || (port.dtypes & ~kAnyFloat) == 0, port.name,
           ": only a tensor that is always floating-point can be Tracked");
    insist(
        input || accesses[n].summed || !may_be_floating(port) || (port.flags & ONEOP_FILLED) == 0,
        port.name,
        ": differentiable() must see each element of an output written once, so it cannot be "
        "filled() or zeroed(). Write every element, or take it as SumOut<T> and use +=");
    any = any || (!input && has_gradient(forward, n));
  }
  insist(any, "differentiable() needs a floating-point output");
}

}  // namespace

bool has_gradient(const Definition& forward, size_t n) {
  return forward.elementwise ||
         (forward.derivation.accesses[n].tracked && !is_auxiliary(forward.port(n)));
}

bool is_saved(const Definition& forward, size_t n) {
  return !forward.elementwise && forward.derivation.accesses[n].winners &&
         has_gradient(forward, n - 1);
}

void derive_backward(const Definition& forward, Definition& backward,
                     std::deque<std::string>& names) {
  forward.elementwise ? check_element(forward) : check_loops(forward);
  const auto gradient_of = [&](Port port) {
    port.name = names.emplace_back(text("grad_", port.name)).c_str();
    if ((port.flags & ONEOP_WIDENED) != 0) port.variable = port.name;
    port.flags = 0;
    port.autocast = ONEOP_KEEP;
    port.appended = 0;
    port.count_name = nullptr;
    port.counted_by = -1;
    return port;
  };
  backward.name = forward.name + "_backward";
  backward.onnx_type = forward.onnx_type + "Backward";
  backward.backward_of = forward.name.c_str();
  backward.derived_from = &forward;
  backward.types = forward.types;
  backward.converts = forward.converts;
  backward.devices = forward.devices;
  backward.source_devices = forward.source_devices;
  backward.axis_names = forward.axis_names;  // so that they keep their numbers
  for (size_t n = forward.inputs.size(); n < forward.tensor_count(); ++n) {
    if (is_saved(forward, n)) {
      Port& winners = backward.inputs.emplace_back(gradient_of(forward.port(n)));
      winners.name = forward.port(n).name;
      winners.flags = ONEOP_CONTIGUOUS;
    }
    if (!has_gradient(forward, n)) continue;
    Port& upstream = backward.inputs.emplace_back(gradient_of(forward.port(n)));
    upstream.typed_by = -1;
    upstream.dtype_attribute = nullptr;
  }
  for (size_t n = 0; n < forward.inputs.size(); ++n) {
    Port& input = backward.inputs.emplace_back(forward.inputs[n]);
    input.flags &= forward.elementwise ? 0 : ONEOP_OPTIONAL | ONEOP_CONTIGUOUS | ONEOP_SHAPE_ONLY;
    input.autocast = ONEOP_KEEP;
    if (!has_gradient(forward, n)) continue;
    Port& gradient = backward.outputs.emplace_back(gradient_of(input));
    if ((input.dtypes & ~kAnyFloat) != 0) gradient.flags = ONEOP_FILLED;  // for integers
  }
  backward.attributes = forward.attributes;
  backward.appended = forward.appended;
  backward.check = forward.check;
  backward.infer = infer_gradients;
  backward.workspace = forward.elementwise ? shares_workspace : forward.derivation.workspace;
  backward.run = forward.derivation.run;
  backward.fill = forward.fill;
  backward.add_columns = forward.add_columns;
}

}  // namespace oneop::core
