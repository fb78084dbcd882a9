// What OpenVINO loads: the operation, and a conversion to it from each operator's ONNX node.
#include <openvino/core/extension.hpp>
#include <openvino/core/op_extension.hpp>
#include <openvino/frontend/onnx/extension/conversion.hpp>
#include <openvino/op/convert.hpp>

#include "../common/run_time.h"
#include "dtypes.h"
#include "libraries.h"
#include "node.h"

namespace oneop::hosts::openvino {
namespace {

Value value_of(const ov::Any& given) {
  if (given.empty()) return {};
  if (given.is<std::string>()) return {ONEOP_STRING, {}, {}, given.as<std::string>()};
  if (given.is<double>()) return {ONEOP_FLOAT, {}, {static_cast<float>(given.as<double>())}, {}};
  if (given.is<std::vector<double>>()) {  // the front end has widened ONNX's floats
    const auto& numbers = given.as<std::vector<double>>();
    return {ONEOP_FLOATS, {}, {numbers.begin(), numbers.end()}, {}};
  }
  if (given.is<int64_t>()) return {ONEOP_INT, {{given.as<int64_t>(), nullptr}}, {}, {}};
  if (!given.is<std::vector<int64_t>>()) return {ONEOP_OTHER, {}, {}, {}};
  Value value{ONEOP_INTS, {}, {}, {}};
  for (const int64_t number : given.as<std::vector<int64_t>>())
    value.ints.push_back({number, nullptr});
  return value;
}

ov::OutputVector convert(const char* library, const OneopSignature& op,
                         const ov::frontend::NodeContext& node) {
  Settings settings{library, op.onnx_type, 0, {}, {}, std::vector<int32_t>(op.input_count)};
  settings.run_time = value_of(node.get_attribute_as_any(kRunTimeAttributes)).text;
  for (int i = 0; i < op.attribute_count; ++i) {
    settings.values.push_back(value_of(node.get_attribute_as_any(op.attributes[i]->name)));
  }
  const auto count = static_cast<int>(node.get_input_size());
  const int tensors = count - static_cast<int>(run_time_attributes(op, settings.run_time).size());
  ov::OutputVector inputs;
  for (int i = 0; i < count; ++i) {
    const ov::Output<ov::Node> input = node.get_input(i);
    if (std::string(input.get_node()->get_type_name()) == "NullNode") continue;  // it is omitted
    inputs.push_back(input);
    if (i < std::min(tensors, ONEOP_MAX_TENSORS)) settings.present |= int64_t{1} << i;
    if (i < std::min(tensors, op.input_count))
      settings.dtypes[i] = number_of(input.get_element_type());
  }
  ov::OutputVector outputs = std::make_shared<Node>(inputs, settings)->outputs();
  const Attributes attributes(settings.values);
  std::vector<int32_t> dtypes(op.output_count);
  for (int i = 0; i < op.output_count; ++i) {
    dtypes[i] = output_dtype(op, *op.outputs[i], attributes, settings.dtypes.data());
    const ov::element::Type type = type_of(dtypes[i]);
    if (carrier_of(type) != type)
      outputs[i] = std::make_shared<ov::op::v0::Convert>(outputs[i], type);
  }
  refuse_narrowed_data(op, settings.dtypes, dtypes);
  return outputs;
}

std::vector<ov::Extension::Ptr> extensions() {
  std::vector<ov::Extension::Ptr> all = {std::make_shared<ov::OpExtension<Node>>()};
  for (const OneopTable* library : libraries()) {
    for (int i = 0; i < library->operator_count; ++i) {
      const OneopSignature* op = library->operators[i];
      if (is_derivative(*op)) continue;
      const auto conversion = [=](const ov::frontend::NodeContext& node) {
        return convert(library->name, *op, node);
      };
      for (const char* type : onnx_types(*op)) {
        all.push_back(std::make_shared<ov::frontend::onnx::ConversionExtension>(type, library->name,
                                                                                conversion));
      }
    }
  }
  return all;
}

}  // namespace

}  // namespace oneop::hosts::openvino

OPENVINO_CREATE_EXTENSIONS(oneop::hosts::openvino::extensions());
