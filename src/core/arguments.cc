// Checks a call's arguments against the signature, and describes its outputs.
#include <cstring>

#include "core.h"
#include "few.h"

namespace oneop::core {
namespace {

constexpr int64_t kMaxBytes = int64_t{1} << 60;

const char* describe_kind(int32_t kind) {
  static constexpr const char* kNames[] = {
      "nothing", "an int", "a float", "a bool", "a string", "a list of ints", "a list of floats"};
  return kind >= 0 && kind < ONEOP_OTHER ? kNames[kind] : "a value of another type";
}

std::string alternatives(const std::vector<std::string>& names) {
  std::string words;
  for (size_t i = 0; i < names.size(); ++i) {
    words += (i == 0 ? "" : i + 1 == names.size() ? " or " : ", ") + names[i];
  }
  return words;
}

// A string from a file may be huge or not UTF-8, which some hosts cannot put in an error.
std::string quoted(const OneopValue& value) {
  std::string words(value.text, static_cast<size_t>(min<int64_t>(value.count, 60)));
  for (char& letter : words) letter = letter >= ' ' && letter <= '~' ? letter : '?';
  return "'" + words + (value.count > 60 ? "...'" : "'");
}

void check_attribute(const detail::Attribute& attribute, const OneopValue& value) {
  if (value.kind == ONEOP_NONE && (attribute.flags & ONEOP_REQUIRED) == 0) return;
  if (value.kind != attribute.kind && (attribute.kind != ONEOP_BOOL || value.kind != ONEOP_INT)) {
    reject(attribute.name, describe_kind(attribute.kind), describe_kind(value.kind));
  }
  if (attribute.length >= 0 && value.count != attribute.length) {
    reject(attribute.name, text(attribute.length, " numbers"), value.count);
  }
  if (!attribute.choices.empty() && attribute.choice(value) < 0) {
    std::vector<std::string> names;
    names.reserve(attribute.choices.size());
    for (const char* choice : attribute.choices) names.push_back(text("'", choice, "'"));
    reject(attribute.name, alternatives(names), quoted(value));
  }
  if ((attribute.flags & ONEOP_SYMBOLIC) == 0) return;
  for (int64_t i = 0; i < value.count; ++i) {
    const Extent extent(value.ints[i]);
    if (!extent.symbolic() && extent.value() < 0)
      reject(attribute.name, "no negative extent", extent);
  }
}

// The first input that is present and has this dtype variable.
int binder(const Definition& definition, const OneopShape* inputs, const char* variable) {
  for (size_t i = 0; i < definition.inputs.size(); ++i) {
    const bool shares = std::strcmp(definition.inputs[i].variable, variable) == 0;
    if (shares && inputs[i].rank != ONEOP_ABSENT) return static_cast<int>(i);
  }
  return -1;
}

void check_input(const Definition& definition, const OneopShape* inputs, size_t index) {
  const Port& port = definition.inputs[index];
  const OneopShape& input = inputs[index];
  if (input.rank == ONEOP_ABSENT) {
    if ((port.flags & ONEOP_OPTIONAL) == 0) reject(port.name, "a tensor", "nothing");
    return;
  }
  const auto dtype = static_cast<DType>(input.dtype);
  if (input.dtype < 0 || input.dtype >= 32 || !holds(port.dtypes, dtype)) {
    std::vector<std::string> names;
    for (const DType allowed : kDtypes) {
      if (holds(port.dtypes, allowed)) names.emplace_back(name_of(allowed));
    }
    reject(port.name, alternatives(names), name_of(dtype));
  }
  const int first = binder(definition, inputs, port.variable);
  if (inputs[first].dtype != input.dtype) {
    reject(port.name,
           text(name_of(static_cast<DType>(inputs[first].dtype)), " like ",
                definition.inputs[first].name),
           name_of(dtype));
  }
}

DType output_dtype(const Definition& definition, const OneopValue* values, const OneopShape* inputs,
                   const Port& port) {
  if (port.typed_by >= 0) {
    const detail::Attribute& attribute = definition.attributes[port.typed_by];
    const OneopValue& value = values[port.typed_by];
    return dtype_named(value.kind == ONEOP_NONE ? attribute.fallback.text
                                                : attribute.choices[attribute.choice(value)],
                       port.dtypes);
  }
  const int first = binder(definition, inputs, port.variable);
  const auto dtype =
      static_cast<DType>(first >= 0 ? inputs[first].dtype : __builtin_ctz(port.dtypes));
  return (port.flags & ONEOP_WIDENED) != 0 ? widened(dtype) : dtype;
}

// Zero extents are left out of the product, since the other extents still make up strides.
void check_size(const char* name, const Shape& shape, DType dtype) {
  int64_t bytes = size_of(dtype);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis].symbolic()) continue;
    const int64_t extent = shape[axis].value();
    if (extent < 0) reject(name, "no negative extent", shape);
    if (__builtin_mul_overflow(bytes, max<int64_t>(extent, 1), &bytes) || bytes > kMaxBytes) {
      reject(name, "a size of at most 2^60 bytes", shape);
    }
  }
}

}  // namespace

bool wanted(const Definition& definition, const OneopValue* values, size_t output) {
  if (definition.backward_of == nullptr) return true;
  const OneopValue& mask = values[definition.attributes.size() - 1];
  return mask.kind == ONEOP_NONE || (static_cast<uint64_t>(mask.ints[0].value) >> output & 1U) != 0;
}

void check_attributes(const Definition& definition, const OneopValue* values) {
  for (size_t i = 0; i < definition.attributes.size(); ++i) {
    check_attribute(definition.attributes[i], values[i]);
  }
  definition.check(definition, values);
}

void infer(const Definition& definition, const OneopValue* values, const OneopShape* inputs,
           OneopShape* outputs) {
  check_attributes(definition, values);
  const size_t input_count = definition.inputs.size();
  Few<Shape, 2 * ONEOP_MAX_TENSORS> shapes;
  for (size_t i = 0; i < input_count; ++i) {
    check_input(definition, inputs, i);
    shapes.add(inputs[i], definition.inputs[i].name, static_cast<int>(i));
    check_size(definition.inputs[i].name, shapes[i], shapes[i].dtype());
  }
  for (size_t i = 0; i < definition.outputs.size(); ++i) shapes.add();
  apply_shape_rule(definition, values, shapes.begin());

  for (size_t i = 0; i < definition.outputs.size(); ++i) {
    const Port& port = definition.outputs[i];
    Shape& shape = shapes[input_count + i];
    if (!wanted(definition, values, i) || !shape.present()) shape = {0};
    const DType dtype = output_dtype(definition, values, inputs, port);
    check_size(port.name, shape, dtype);
    OneopShape& output = outputs[i] = shape.raw();
    output.dtype = static_cast<int32_t>(dtype);
    const bool can_follow = output.follows >= 0 && inputs[output.follows].rank == output.rank &&
                            output.channel_axis >= 0 && output.channel_axis < output.rank - 1;
    if (!can_follow) output.follows = -1;
  }
  check_counted_shapes(definition, outputs);
}

}  // namespace oneop::core
