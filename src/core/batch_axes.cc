// Checks the batch axes that an operator declares, and gives an element-wise operator its own.
#include <algorithm>
#include <cstring>

#include "core.h"

namespace oneop::core {
namespace {

void check_spelling(const Port& port) {
  const std::string_view axes = port.batch_axes;
  bool valid = axes.size() <= ONEOP_MAX_RANK + (takes_leading_axes(axes) ? 3 : 0);
  for (size_t i = takes_leading_axes(axes) ? 3 : 0; i < axes.size(); ++i) {
    const bool letter = axes[i] >= 'a' && axes[i] <= 'z' && axes.find(axes[i]) == i;
    valid = valid && (axes[i] == '_' || (letter && !takes_leading_axes(axes)));
  }
  insist(valid, port.name, ": batch_axes() takes different small letters and '_', such as ",
         "\"b_h\", or \"...\" and then '_' alone. Got \"", port.batch_axes, "\"");
}

}  // namespace

void complete_batch_axes(Definition& definition) {
  std::string used;
  for (auto* ports : {&definition.inputs, &definition.outputs}) {
    for (const Port& port : *ports) {
      check_spelling(port);
      used += port.batch_axes;
    }
  }
  if (definition.backward_of != nullptr) {
    return insist(
        (used.empty() && definition.batch == nullptr) || definition.derived_from != nullptr,
        "a backward operator gets its batch axes from its forward");
  }
  if (used.empty() && definition.elementwise && !definition.has_shape_rule()) {
    for (Port& port : definition.inputs) port.batch_axes = "...";
    for (Port& port : definition.outputs) port.batch_axes = "...";
  }
  const bool letters = used.find_first_not_of("._") != std::string::npos;
  insist(!letters || used.find('.') == std::string::npos,
         "batch_axes() cannot use both letters and \"...\" in one operator");
  for (const char axis : used) {
    if (axis == '_') continue;
    std::string name = axis == '.' ? "..." : std::string(1, axis);
    for (const detail::AxisName& named : definition.axis_names) {
      if (named.batch == axis) name = named.text;
    }
    const auto has = [&](const Port& port) {
      return std::strchr(port.batch_axes, axis) != nullptr;
    };
    insist(std::any_of(definition.inputs.begin(), definition.inputs.end(), has),
           "no input has the batch axis '", name, "'");
    for (const Port& output : definition.outputs) {
      insist(has(output), output.name, ": every output must have the batch axis '", name, "'");
    }
  }
}

}  // namespace oneop::core
