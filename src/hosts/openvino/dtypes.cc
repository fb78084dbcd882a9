// The dtypes that OpenVINO's CPU plugin replaces.
#include "dtypes.h"

#include <algorithm>
#include <cstring>
#include <openvino/op/convert.hpp>

namespace oneop::hosts::openvino {
namespace {

namespace element = ov::element;

// By the table's number.
constexpr element::Type_t kNone = element::Type_t::dynamic;
constexpr element::Type_t kTypes[] = {
    kNone,        element::f32,  element::u8,     element::i8,  element::u16,
    element::i16, element::i32,  element::i64,    kNone,        element::boolean,
    element::f16, element::f64,  element::u32,    element::u64, kNone,
    kNone,        element::bf16, element::f8e4m3, kNone,        element::f8e5m2};

struct Replacement {
  element::Type_t original, carrier;
};
constexpr Replacement kReplacements[] = {{element::i64, element::i32},
                                         {element::f64, element::f32},
                                         {element::boolean, element::u8},
                                         {element::u16, element::i32},
                                         {element::i16, element::i32}};

void convert(const ov::Tensor& source, const ov::Tensor& target) {
  ov::TensorVector results = {target};
  OPENVINO_ASSERT(ov::op::v0::Convert().evaluate(results, {source}));
}

// Whether an output has this input's dtype because it is made of its values.
bool is_passed_on(const OneopSignature& op, int input) {
  const OneopPortInfo& port = *op.inputs[input];
  const bool fixed = (port.dtypes & (port.dtypes - 1)) == 0;
  return (input == 0 || !fixed) &&
         std::any_of(op.outputs, op.outputs + op.output_count, [&](const OneopPortInfo* output) {
           return std::strcmp(output->variable, port.variable) == 0;
         });
}

}  // namespace

int32_t number_of(const element::Type& type) {
  const auto* found = std::find(std::begin(kTypes), std::end(kTypes), element::Type_t(type));
  return found == std::end(kTypes) ? 0 : static_cast<int32_t>(found - std::begin(kTypes));
}

element::Type type_of(int32_t number) {
  return static_cast<size_t>(number) < std::size(kTypes) ? kTypes[number] : kNone;
}

element::Type carrier_of(const element::Type& type) {
  for (const Replacement& each : kReplacements) {
    if (type == each.original) return each.carrier;
  }
  return type;
}

element::Type restored(const OneopPortInfo& input, int32_t original, const element::Type& type) {
  const auto takes = [&](const element::Type& candidate) {
    return (input.dtypes >> number_of(candidate) & 1U) != 0;
  };
  if (original != 0) {
    return type == carrier_of(type_of(original)) || !takes(type) ? type_of(original) : type;
  }
  for (const Replacement& each : kReplacements) {
    if (type == each.carrier && !takes(type) && takes(each.original)) return each.original;
  }
  return type;
}

ov::Tensor converted(const ov::Tensor& tensor, const element::Type& type) {
  if (tensor.get_element_type() == type) return tensor;
  const ov::Tensor result(type, tensor.get_shape());
  convert(tensor, result);
  return result;
}

void carry(const OneopSignature& op, int output, const ov::Tensor& values, ov::Tensor& carrier) {
  if (values.get_element_type() == element::i64) {
    const auto* first = static_cast<const int64_t*>(values.data());
    std::for_each(first, first + values.get_size(), [&](int64_t value) {
      OPENVINO_ASSERT(value == static_cast<int32_t>(value), qualified_name(op), ": ",
                      op.outputs[output]->name, ": OpenVINO narrows int64 to int32, which cannot ",
                      "hold ", value, ". Run this model in ONNX Runtime");
    });
  }
  convert(values, carrier);
}

void refuse_narrowed_data(const OneopSignature& op, const std::vector<int32_t>& inputs,
                          const std::vector<int32_t>& outputs) {
  const auto refuse = [&](const OneopPortInfo& port, const element::Type& type) {
    const auto name = [](const element::Type& each) {
      return name_of(static_cast<DType>(number_of(each)));
    };
    throw std::invalid_argument(text(
        qualified_name(op), ": ", port.name, ": OpenVINO would narrow ", name(type), " to ",
        name(carrier_of(type)), ". Export the model with that dtype, or run it in ONNX Runtime"));
  };
  for (int i = 0; i < op.input_count; ++i) {
    const element::Type type = type_of(inputs[i]);
    const bool is_data = is_passed_on(op, i) || (i == 0 && type.is_real());
    if (is_data && type.size() > carrier_of(type).size()) refuse(*op.inputs[i], type);
  }
  for (int i = 0; i < op.output_count; ++i) {
    if (type_of(outputs[i]) == element::f64) refuse(*op.outputs[i], element::f64);
  }
}

}  // namespace oneop::hosts::openvino
