// Applies an operator's shape rule: its named axes, then its shapes(), or else the default.
#include <algorithm>
#include <set>

#include "core.h"

namespace oneop::core {
namespace {

using detail::AxisPattern;

// What shapes() finds in an output's axis that it must set.
constexpr int64_t kUnset = -1;

// The extent of each name in one call.
class Bindings {
 public:
  Bindings(const Definition& definition, const OneopValue* values)
      : definition_(definition), names_(definition.axis_names.size()) {
    for (size_t name = 0; name < names_.size(); ++name) {
      const int position = definition.axis_names[name].attribute;
      if (position < 0) continue;
      const detail::Attribute& attribute = definition.attributes[position];
      names_[name] = {extent_given(attribute, values[position]), attribute.name};
    }
  }

  // Checks the tensor's rank, and takes from it each name that has no extent yet.
  void learn(const Port& port, const Shape& shape) {
    const auto& axes = port.shape.axes;
    const int leading = shape.rank() - static_cast<int>(axes.size());
    if (leading < 0 || (leading > 0 && !port.shape.leading)) reject(port.name, spelt(port), shape);
    if (port.shape.leading && leading_source_ == nullptr) {
      for (int axis = 0; axis < leading; ++axis) leading_.append(shape[axis]);
      leading_source_ = port.name;
    }
    for (size_t i = 0; i < axes.size(); ++i) {
      const int name = axes[i].name();
      if (name < 0 || names_[name].source != nullptr) continue;
      names_[name] = {shape[leading + static_cast<int>(i)], port.name};
    }
  }

  // Refuses a tensor whose extents are not those of its names.
  void verify(const Port& port, const Shape& shape) const {
    const auto& axes = port.shape.axes;
    const int leading = shape.rank() - static_cast<int>(axes.size());
    if (port.shape.leading) {
      const auto expected = [&] {
        return text(spelt(port), ", where ... is ", leading_, " as in ", leading_source_);
      };
      if (leading != leading_.rank()) reject(port.name, expected(), shape);
      for (int axis = 0; axis < leading; ++axis)
        equate(port, shape, axis, leading_[axis], expected);
    }
    for (size_t i = 0; i < axes.size(); ++i) {
      if (!is_known(axes[i])) continue;
      equate(port, shape, leading + static_cast<int>(i), extent_of(axes[i]),
             [&] { return spelt(port) + origins(port, axes[i]); });
    }
  }

  // An output's shape, as far as it is known.
  Shape shape_of(const Port& port) const {
    Shape shape = port.shape.leading ? leading_ : Shape();
    for (const AxisPattern& axis : port.shape.axes) {
      shape.append(is_known(axis) ? extent_of(axis) : kUnset);
    }
    return shape;
  }

 private:
  struct Binding {
    Extent extent;
    const char* source = nullptr;  // the argument that gave it
  };

  bool is_known(const AxisPattern& axis) const {
    return !axis.any && std::all_of(axis.names.begin(), axis.names.end(),
                                    [&](int name) { return names_[name].source != nullptr; });
  }

  Extent extent_of(const AxisPattern& axis) const {
    if (axis.names.empty()) return axis.factor;
    Extent extent = names_[axis.names[0]].extent;
    for (size_t i = 1; i < axis.names.size(); ++i) extent = extent * names_[axis.names[i]].extent;
    return axis.factor == 1 ? extent : extent * axis.factor;
  }

  // The message is made only where it may be needed.
  template <class Expected>
  static void equate(const Port& port, const Shape& shape, int axis, const Extent& extent,
                     const Expected& expected) {
    const OneopExtent& given = shape[axis].raw();
    if (given.value == extent.raw().value && given.algebra == extent.raw().algebra) return;
    require(shape[axis] == extent, port.name, expected().c_str(), shape);
  }

  std::string spelt(const Port& port) const {
    std::string axes = port.shape.leading ? "..." : "";
    for (const AxisPattern& axis : port.shape.axes) {
      std::string product = axis.any ? "_" : "";
      if (!axis.any && (axis.factor != 1 || axis.names.empty())) product = text(axis.factor);
      for (const int name : axis.names) {
        product += (product.empty() ? "" : "*") + definition_.axis_names[name].text;
      }
      axes += (axes.empty() ? "" : ", ") + product;
    }
    return "shape [" + axes + "]";
  }

  std::string origins(const Port& port, const AxisPattern& axis) const {
    std::string words;
    std::set<int> seen;
    for (const int name : axis.names) {
      if (!seen.insert(name).second) continue;
      const Binding& binding = names_[name];
      words += text(words.empty() ? ", where " : " and ", definition_.axis_names[name].text, " is");
      if (!binding.extent.symbolic()) words += text(" ", binding.extent);
      if (definition_.axis_names[name].attribute >= 0) {
        words += binding.extent.symbolic() ? " the attribute" : "";
      } else {
        words += binding.source == port.name ? " each time" : text(" as in ", binding.source);
      }
    }
    return words;
  }

  const Definition& definition_;
  std::vector<Binding> names_;
  Shape leading_;
  const char* leading_source_ = nullptr;
};

// A gradient is shaped like its input, where the backward operator has that input.
Shape default_shape(const Definition& definition, const Shape* inputs, const Port& output) {
  if (definition.elementwise) return broadcast_shape(inputs, definition.inputs.size());
  return inputs[definition.backward_of == nullptr
                    ? 0
                    : max(differentiated_input(definition, output), 0)];
}

void bind_all(Bindings& bindings, const std::vector<Port>& ports, const Shape* shapes) {
  const auto named = [&](size_t i) {
    return ports[i].shape.text != nullptr && shapes[i].present();
  };
  for (size_t i = 0; i < ports.size(); ++i) {
    if (named(i)) bindings.learn(ports[i], shapes[i]);
  }
  for (size_t i = 0; i < ports.size(); ++i) {
    if (named(i)) bindings.verify(ports[i], shapes[i]);
  }
}

bool has_unset(const Shape& shape) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!shape[axis].symbolic() && shape[axis].value() == kUnset) return true;
  }
  return false;
}

}  // namespace

Shape broadcast_shape(const Shape* shapes, size_t count) {
  Shape shape = shapes[0];
  for (size_t i = 1; i < count; ++i) shape = shapes[i].broadcast(shape);
  return shape;
}

void apply_shape_rule(const Definition& definition, const OneopValue* values, Shape* shapes) {
  if (definition.tangent_of != nullptr) return apply_tangent_rule(definition, values, shapes);
  Shape* const outputs = shapes + definition.inputs.size();
  Bindings bindings(definition, values);
  bind_all(bindings, definition.inputs, shapes);
  for (size_t i = 0; i < definition.outputs.size(); ++i) {
    const Port& port = definition.outputs[i];
    if (is_mutated(port)) continue;
    if (port.shape.text != nullptr) {
      outputs[i] = bindings.shape_of(port);
      // The gradient of an omitted input is absent too.
      const int input =
          definition.backward_of != nullptr ? differentiated_input(definition, port) : -1;
      if (input >= 0 && !shapes[input].present()) outputs[i] = shapes[input];
    } else if (definition.infer == nullptr) {
      outputs[i] = default_shape(definition, shapes, port);
    }
  }

  // shapes() takes a mutated input as it does an output, and may not change it.
  for (size_t i = 0; i < definition.inputs.size(); ++i) {
    if (!is_mutated(definition.inputs[i])) continue;
    if (definition.elementwise) {
      shapes[i].require_like(
          broadcast_shape(shapes, definition.inputs.size()),
          "the shape to which the inputs broadcast, since it is changed in place");
    }
    outputs[output_for(definition, i)] = shapes[i];
  }
  if (definition.infer == nullptr) return;

  definition.infer(definition, values, shapes);
  for (size_t i = 0; i < definition.outputs.size(); ++i) {
    const Port& port = definition.outputs[i];
    insist(port.shape.text == nullptr || !has_unset(outputs[i]), port.name,
           ": shapes() must set each axis that no input names, to 0 or more. It left ", outputs[i]);
  }
  bind_all(bindings, definition.outputs, outputs);
}

}  // namespace oneop::core
