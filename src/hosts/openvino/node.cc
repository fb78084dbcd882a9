// One OpenVINO operation that stands for any operator.
#include "node.h"

#include <algorithm>
#include <cstring>
#include <openvino/core/parallel.hpp>
#include <openvino/op/constant.hpp>

#include "../common/run_time.h"
#include "dtypes.h"
#include "libraries.h"
#include "precision.h"

namespace oneop::hosts::openvino {
namespace {

OneopShape describe(const ov::element::Type& type, const ov::PartialShape& shape) {
  OneopShape described{number_of(type), static_cast<int32_t>(shape.size()), {}, -1, 0};
  for (int axis = 0; axis < std::min(described.rank, ONEOP_MAX_RANK); ++axis) {
    const bool known = shape[axis].is_static();
    described.extents[axis] =
        known ? OneopExtent{shape[axis].get_length(), nullptr} : unknown_extent();
  }
  return described;
}

ov::PartialShape partial_shape(const OneopShape& described) {
  std::vector<ov::Dimension> extents;
  std::for_each(described.extents, described.extents + described.rank, [&](OneopExtent extent) {
    extents.push_back(extent.algebra == nullptr ? ov::Dimension(extent.value) : ov::Dimension());
  });
  return extents;
}

OneopTensor view_of(const ov::element::Type& type, const ov::Shape& shape, const void* data) {
  const std::vector<int64_t> extents(shape.begin(), shape.end());
  return make_tensor(data, number_of(type), static_cast<int64_t>(extents.size()), extents.data());
}

// A run-time attribute's value. OpenVINO converts the dtypes that oneop lacks, such as uint64.
Value value_of(const OneopSignature& op, int attribute, const ov::op::v0::Constant& numbers) {
  const auto read = [&](const auto& items, const ov::element::Type& type) {
    return value_from(op, *op.attributes[attribute],
                      view_of(type, numbers.get_shape(), items.data()));
  };
  return numbers.get_element_type().is_real()
             ? read(numbers.cast_vector<float>(), ov::element::f32)
             : read(numbers.cast_vector<int64_t>(), ov::element::i64);
}

// For the shape rule, before a run-time attribute has its value.
Value shape_placeholder(const OneopAttributeInfo& attribute, const Value& constant) {
  const bool floats = attribute.kind == ONEOP_FLOAT || attribute.kind == ONEOP_FLOATS;
  const bool symbolic = (attribute.flags & ONEOP_SYMBOLIC) != 0;
  const bool required = (attribute.flags & ONEOP_REQUIRED) != 0;
  if (!symbolic && (constant.kind != ONEOP_NONE || !required)) return constant;
  Value value{static_cast<OneopKind>(attribute.kind), {}, {}, {}};
  for (int64_t i = 0; i < std::max<int64_t>(attribute.length, 1); ++i) {
    if (floats) value.floats.push_back(1);
    if (!floats) value.ints.push_back(symbolic ? unknown_extent() : OneopExtent{1, nullptr});
  }
  return value;
}

int32_t parallel_for(void* /*pool*/, int64_t count, void (*task)(void*, int64_t), void* data) {
  ov::parallel_for(count, [&](int64_t i) { task(data, i); });
  return 0;
}

// Whether an input holds matrices, positions or the like, and not the data itself.
bool needs_precision(const OneopSignature& op, const OneopPortInfo& input) {
  return input.autocast == ONEOP_FLOAT32 ||
         std::strcmp(input.variable, op.inputs[0]->variable) != 0 ||
         (input.dtypes >> number_of(ov::element::f16) & 1U) == 0;
}

}  // namespace

Node::Node(const ov::OutputVector& inputs, Settings settings)
    : Op(inputs), settings_(std::move(settings)) {
  constructor_validate_and_infer_types();
}

ov::element::Type Node::kernel_type(int input, const ov::element::Type& given) const {
  const bool known = static_cast<size_t>(input) < settings_.dtypes.size();
  return restored(*op_->inputs[input], known ? settings_.dtypes[input] : 0, given);
}

void Node::look_up() {
  if (op_ != nullptr) return;
  const OneopTable& library = find_library(settings_.library);
  for (int i = 0; i < library.operator_count; ++i) {
    for (const char* type : onnx_types(*library.operators[i])) {
      if (settings_.type == type) op_ = library.operators[i];
    }
  }
  OPENVINO_ASSERT(op_ != nullptr, "this build of '", settings_.library, "' has no ",
                  settings_.type);
  settings_.values.resize(op_->attribute_count);
  run_time_ = run_time_attributes(*op_, settings_.run_time);
}

bool Node::visit_attributes(ov::AttributeVisitor& visitor) {
  visitor.on_attribute("library", settings_.library);
  visitor.on_attribute("operator", settings_.type);
  visitor.on_attribute("present", settings_.present);
  visitor.on_attribute("run_time", settings_.run_time);
  visitor.on_attribute("dtypes", settings_.dtypes);
  look_up();
  for (int i = 0; i < op_->attribute_count; ++i) {
    std::string words = spell(settings_.values[i]);
    visitor.on_attribute(std::string("a_") + op_->attributes[i]->name, words);
    settings_.values[i] = parse(words);
  }
  return true;
}

std::shared_ptr<ov::Node> Node::clone_with_new_inputs(const ov::OutputVector& inputs) const {
  return std::make_shared<Node>(inputs, settings_);
}

void Node::validate_and_infer_types() {
  look_up();
  const size_t expected = __builtin_popcountll(settings_.present) + run_time_.size();
  OPENVINO_ASSERT(settings_.present >> op_->input_count == 0 && get_input_size() == expected,
                  qualified_name(*op_), ": expected at most ", op_->input_count, " inputs");
  set_output_size(op_->output_count);
  std::vector<OneopShape> inputs(op_->input_count, {0, ONEOP_ABSENT, {}, -1, 0});
  size_t edge = 0;
  for (int i = 0; i < op_->input_count; ++i) {
    if (!has_input(i)) continue;
    const ov::element::Type& type = get_input_element_type(edge);
    // The outputs stay unknown until the model is given its inputs' ranks.
    if (type.is_dynamic() || get_input_partial_shape(edge).rank().is_dynamic()) {
      for (int k = 0; k < op_->output_count; ++k)
        set_output_type(k, ov::element::dynamic, ov::PartialShape::dynamic());
      return;
    }
    if (needs_precision(*op_, *op_->inputs[i])) keep_precise(input(edge));
    inputs[i] = describe(kernel_type(i, type), get_input_partial_shape(edge++));
  }
  std::vector<Value> values = settings_.values;
  std::vector<int> unknown;
  for (const int i : run_time_) {
    keep_precise(input(edge));
    const auto* known = ov::as_type<ov::op::v0::Constant>(get_input_node_ptr(edge++));
    values[i] = known == nullptr ? shape_placeholder(*op_->attributes[i], values[i])
                                 : value_of(*op_, i, *known);
    if (known == nullptr && (op_->attributes[i]->flags & ONEOP_SYMBOLIC) == 0) unknown.push_back(i);
  }
  const Attributes attributes(first_accepted(*op_, std::move(values), unknown));
  const std::vector<OneopShape> outputs = infer_shapes(*op_, attributes, inputs);
  for (int i = 0; i < op_->output_count; ++i) {
    const ov::element::Type type = type_of(outputs[i].dtype);
    set_output_type(i, settings_.dtypes.empty() ? type : carrier_of(type),
                    partial_shape(outputs[i]));
  }
}

bool Node::evaluate(ov::TensorVector& outputs, const ov::TensorVector& inputs) const {
  std::vector<OneopTensor> given(op_->input_count, absent_tensor());
  ov::TensorVector held;
  size_t edge = 0;
  for (int i = 0; i < op_->input_count; ++i) {
    if (!has_input(i)) continue;
    const ov::Tensor& input = inputs[edge++];
    const ov::element::Type type = kernel_type(i, input.get_element_type());
    const ov::Tensor& tensor = held.emplace_back(converted(input, type));
    given[i] = view_of(type, tensor.get_shape(), tensor.data());
  }
  std::vector<Value> values = settings_.values;
  for (const int i : run_time_) values[i] = value_of(*op_, i, ov::op::v0::Constant(inputs[edge++]));
  const Attributes attributes(std::move(values));

  Call call(*op_, attributes);
  call.set_inputs(given);
  call.infer();
  expect_exported_shapes(call, settings_.values, run_time_);
  ov::TensorVector results = outputs;
  for (int i = 0; i < op_->output_count; ++i) {
    OneopTensor& output = call.outputs[i];
    const ov::Shape shape(output.shape, output.shape + output.rank);
    const ov::element::Type type = type_of(output.dtype);
    outputs[i].set_shape(shape);
    if (outputs[i].get_element_type() != type) results[i] = ov::Tensor(type, shape);
    output.data = results[i].data();
  }
  OneopContext context{ONEOP_CPU, -1, 0, nullptr, nullptr, nullptr, parallel_for};
  const HeapWorkspace workspace(call, context);
  call.run(context);
  for (int i = 0; i < op_->output_count; ++i) {
    if (results[i].get_element_type() != outputs[i].get_element_type()) {
      carry(*op_, i, results[i], outputs[i]);
    }
  }
  return true;
}

}  // namespace oneop::hosts::openvino
