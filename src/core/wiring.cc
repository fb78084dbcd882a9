// Connects a backward operator to its forward by the names in their signatures. The table publishes
// the result, so that no host need know these names.
#include "core.h"

namespace oneop::core {
namespace {

// The port whose gradient has this name, or -1.
int gradient_of(const std::vector<Port>& ports, const std::string& name) {
  const std::string prefix = "grad_";
  const int found =
      name.rfind(prefix, 0) == 0 ? position_of(ports, name.substr(prefix.size())) : -1;
  return found >= 0 && (ports[found].flags & ONEOP_AUXILIARY) == 0 ? found : -1;
}

Wire wire_input(const Definition& forward, const char* name) {
  const Wire candidates[] = {{ONEOP_FORWARD_INPUT, position_of(forward.inputs, name)},
                             {ONEOP_FORWARD_OUTPUT, position_of(forward.outputs, name)},
                             {ONEOP_OUTPUT_GRADIENT, gradient_of(forward.outputs, name)}};
  for (const Wire& candidate : candidates) {
    if (candidate.to >= 0) return candidate;
  }
  throw std::logic_error(text("input '", name, "' must be named after an input or output of ",
                              forward.name, ", or be grad_<output>"));
}

}  // namespace

Wires wire(const Definition& definition, const Definition* forward) {
  Wires wires{std::vector<Wire>(definition.inputs.size()),
              std::vector<Wire>(definition.outputs.size()),
              std::vector<Wire>(definition.attributes.size())};
  if (definition.tangent_of != nullptr) {
    size_t place = definition.tangent_of->inputs.size();
    for (const size_t n : inputs_with_tangents(*definition.tangent_of)) {
      wires.inputs[place++] = {ONEOP_INPUT_TANGENT, static_cast<int32_t>(n)};
    }
  }
  if (definition.backward_of == nullptr) return wires;
  insist(forward != nullptr, "backward_of() names '", definition.backward_of,
         "', which is not registered in this library");
  for (size_t i = 0; i < definition.inputs.size(); ++i) {
    wires.inputs[i] = wire_input(*forward, definition.inputs[i].name);
  }
  for (size_t i = 0; i < definition.outputs.size(); ++i) {
    const char* name = definition.outputs[i].name;
    wires.outputs[i] = {ONEOP_INPUT_GRADIENT, gradient_of(forward->inputs, name)};
    insist(wires.outputs[i].to >= 0, "output '", name, "' must be grad_<input>, for an input of ",
           forward->name);
  }
  for (size_t i = 0; i + 1 < definition.attributes.size(); ++i) {  // the last is "wanted"
    const detail::Attribute& own = definition.attributes[i];
    const int theirs = position_of(forward->attributes, own.name);
    insist(theirs >= 0 && forward->attributes[theirs].kind == own.kind, "attribute '", own.name,
           "' must match one of ", forward->name, "'s");
    wires.attributes[i] = {ONEOP_FORWARD_ATTRIBUTE, theirs};
  }
  return wires;
}

void inherit_axes(Definition& backward, const Definition& forward, const Wires& wires,
                  std::deque<std::string>& texts) {
  const auto inherit = [&](Port& port, const Wire& wire) {
    const bool output = wire.wiring == ONEOP_FORWARD_OUTPUT || wire.wiring == ONEOP_OUTPUT_GRADIENT;
    const Port& source = (output ? forward.outputs : forward.inputs)[wire.to];
    port.batch_axes = source.batch_axes;
    if (port.shape.text == nullptr) port.shape.text = source.shape.text;
  };
  for (size_t i = 0; i < wires.inputs.size(); ++i) inherit(backward.inputs[i], wires.inputs[i]);
  for (size_t i = 0; i < wires.outputs.size(); ++i) inherit(backward.outputs[i], wires.outputs[i]);
  complete_named_axes(backward, texts);
  for (detail::AxisName& own : backward.axis_names) {
    for (const detail::AxisName& theirs : forward.axis_names) {
      if (own.text == theirs.text) own.batch = theirs.batch;
    }
  }
}

int differentiated_input(const Definition& backward, const Port& output) {
  return gradient_of(backward.inputs, output.name);
}

}  // namespace oneop::core
