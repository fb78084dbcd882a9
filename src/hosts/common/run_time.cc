// Attributes whose values a graph computes.
#include "run_time.h"

#include <algorithm>

namespace oneop::hosts {

bool can_be_input(const OneopAttributeInfo& attribute) { return attribute.kind != ONEOP_STRING; }

std::vector<int> run_time_attributes(const OneopSignature& op, std::string_view names) {
  std::vector<int> positions;
  while (!names.empty()) {
    const std::string_view name = names.substr(0, names.find(','));
    names.remove_prefix(std::min(name.size() + 1, names.size()));
    int position = 0;
    while (position < op.attribute_count && name != op.attributes[position]->name) ++position;
    if (position == op.attribute_count || !can_be_input(*op.attributes[position]) ||
        std::count(positions.begin(), positions.end(), position) != 0) {
      throw std::invalid_argument(text(qualified_name(op), ": ", kRunTimeAttributes,
                                       ": expected different attributes that hold numbers, but ",
                                       "name ", positions.size() + 1, " is not one"));
    }
    positions.push_back(position);
  }
  return positions;
}

int tensor_inputs(const OneopSignature& op, size_t inputs, size_t run_time) {
  if (inputs <= run_time || inputs - run_time > static_cast<size_t>(op.input_count)) {
    throw std::invalid_argument(text(qualified_name(op), ": expected ", 1 + run_time, " to ",
                                     op.input_count + run_time, " inputs, got ", inputs));
  }
  return static_cast<int>(inputs - run_time);
}

Value value_from(const OneopSignature& op, const OneopAttributeInfo& attribute,
                 const OneopTensor& tensor, const OneopContext& where) {
  const auto dtype = static_cast<DType>(tensor.dtype);
  if (tensor.rank < 0 || tensor.rank > 1 || size_of(dtype) == 0) {
    throw std::invalid_argument(text(qualified_name(op), ": ", attribute.name,
                                     ": expected numbers with at most one axis, got ",
                                     name_of(dtype), " with ", tensor.rank, " axes"));
  }
  OneopTensor readable = tensor;
  std::vector<int64_t> copy;
  if (where.device != ONEOP_CPU) {
    copy.resize(static_cast<size_t>(Tensor(tensor).count()));
    readable.data = copy.data();
    const Attributes none;
    TableCall call(op, none);
    call.inputs = &tensor;
    call.outputs = &readable;
    call.context = where;
    call.make(table_of(op).download);
  }
  const Tensor numbers(readable);
  const bool list =
      attribute.kind == ONEOP_INTS || attribute.kind == ONEOP_FLOATS || numbers.count() != 1;
  const bool floats = attribute.kind == ONEOP_FLOAT || attribute.kind == ONEOP_FLOATS ||
                      is_floating(static_cast<DType>(tensor.dtype));
  Value value;
  value.kind = floats ? (list ? ONEOP_FLOATS : ONEOP_FLOAT) : (list ? ONEOP_INTS : ONEOP_INT);
  for (int64_t i = 0; i < numbers.count(); ++i) {
    if (floats) {
      value.floats.push_back(numbers.get<float>(i));
    } else {
      value.ints.push_back({numbers.get<int64_t>(i), nullptr});
    }
  }
  return value;
}

std::vector<Value> first_accepted(const OneopSignature& op, std::vector<Value> values,
                                  const std::vector<int>& unknown) {
  // python/oneop/_core/values.py has the twins of these.
  constexpr float kPlaceholders[] = {1, 2, 0.5, 0, 3, -1, 0.1F, 10, 0.001F, 100};
  constexpr int kMostTries = 2000;
  if (unknown.empty()) return values;
  std::vector<Value> tried = values;
  for (size_t attempt = 0; attempt < kMostTries; ++attempt) {
    try {
      Attributes(tried).validate(op);
      return tried;
    } catch (const std::invalid_argument&) {
      size_t digits = attempt;
      for (const int i : unknown) {
        const float number = kPlaceholders[digits % std::size(kPlaceholders)];
        std::fill(tried[i].floats.begin(), tried[i].floats.end(), number);
        for (OneopExtent& item : tried[i].ints) item.value = static_cast<int64_t>(number);
        digits /= std::size(kPlaceholders);
      }
      if (digits != 0) break;
    }
  }
  return values;
}

void expect_exported_shapes(const Call& call, const std::vector<Value>& constants,
                            const std::vector<int>& run_time) {
  const OneopSignature& op = call.op;
  const auto alike = [](const OneopTensor& a, const OneopTensor& b) {
    return std::equal(a.shape, a.shape + a.rank, b.shape, b.shape + b.rank);
  };
  if (run_time.empty()) return;
  std::vector<Value> values = call.attributes.values();
  for (const int position : run_time) {
    const OneopAttributeInfo& attribute = *op.attributes[position];
    if (constants[position].kind == ONEOP_NONE || (attribute.flags & ONEOP_SYMBOLIC) != 0) continue;
    values[position] = constants[position];
    const Attributes exported(values);
    Call expected(op, exported);
    std::copy_n(call.inputs, op.input_count, expected.inputs);
    expected.infer();
    if (std::equal(call.outputs, call.outputs + op.output_count, expected.outputs, alike)) continue;
    throw std::invalid_argument(
        text(qualified_name(op), ": ", attribute.name, ": a shape depends on it, so the model ",
             "cannot compute it. Export it as a constant, or declare it as an oneop::Extent"));
  }
}

}  // namespace oneop::hosts
