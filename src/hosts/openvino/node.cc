// One OpenVINO operation that stands for any operator.
#include "node.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <openvino/core/parallel.hpp>
#include <openvino/op/constant.hpp>
#include <openvino/op/convert.hpp>
#include <sstream>

#include "precision.h"

namespace oneop::hosts::openvino {
namespace {

// By the table's number.
constexpr ov::element::Type_t kNone = ov::element::Type_t::dynamic;
const ov::element::Type kDtypes[] = {kNone,
                                     ov::element::f32,
                                     ov::element::u8,
                                     ov::element::i8,
                                     ov::element::u16,
                                     ov::element::i16,
                                     ov::element::i32,
                                     ov::element::i64,
                                     kNone,
                                     ov::element::boolean,
                                     ov::element::f16,
                                     ov::element::f64,
                                     ov::element::u32,
                                     ov::element::u64,
                                     kNone,
                                     kNone,
                                     ov::element::bf16};

int32_t number_of(const ov::element::Type& type) {
  const auto* found = std::find(std::begin(kDtypes), std::end(kDtypes), type);
  return found == std::end(kDtypes) ? 0 : static_cast<int32_t>(found - std::begin(kDtypes));
}

// Whatever is computed from an unknown extent is unknown, and requirements wait for the run.
int32_t stay_unknown(const OneopAlgebra* self, int32_t /*operation*/, const OneopExtent* /*a*/,
                     const OneopExtent* /*b*/, const char* /*violation*/, OneopExtent* result) {
  static std::atomic<int64_t> handles{0};
  *result = {++handles, self};
  return 0;
}

OneopExtent unknown() {
  static constexpr OneopAlgebra kAlgebra = {stay_unknown};
  OneopExtent extent{};
  stay_unknown(&kAlgebra, 0, nullptr, nullptr, nullptr, &extent);
  return extent;
}

OneopShape describe(const ov::element::Type& type, const ov::PartialShape& shape) {
  OneopShape described{number_of(type), static_cast<int32_t>(shape.size()), {}, -1, 0};
  for (int axis = 0; axis < std::min(described.rank, ONEOP_MAX_RANK); ++axis) {
    const bool known = shape[axis].is_static();
    described.extents[axis] = known ? OneopExtent{shape[axis].get_length(), nullptr} : unknown();
  }
  return described;
}

ov::PartialShape shape_of(const OneopShape& described) {
  std::vector<ov::Dimension> extents;
  std::for_each(described.extents, described.extents + described.rank, [&](OneopExtent extent) {
    extents.push_back(extent.algebra == nullptr ? ov::Dimension(extent.value) : ov::Dimension());
  });
  return extents;
}

OneopTensor view_of(const OneopShape& shape, const void* data) {
  OneopTensor view{const_cast<void*>(data), shape.dtype, shape.rank, {}, {}};
  int64_t stride = 1;
  for (int axis = shape.rank - 1; axis >= 0; --axis) {
    view.shape[axis] = shape.extents[axis].value, view.strides[axis] = stride;
    stride *= std::max<int64_t>(view.shape[axis], 1);
  }
  return view;
}

// What does not convert stays what it is, for the library to refuse.
Value value_from(const OneopAttribute& attribute, const ov::op::v0::Constant& numbers) {
  const bool list = attribute.kind == ONEOP_INTS || attribute.kind == ONEOP_FLOATS ||
                    ov::shape_size(numbers.get_shape()) != 1;
  if (attribute.kind == ONEOP_FLOAT || attribute.kind == ONEOP_FLOATS ||
      numbers.get_element_type().is_real()) {
    return {list ? ONEOP_FLOATS : ONEOP_FLOAT, {}, numbers.cast_vector<float>(), {}};
  }
  Value value{list ? ONEOP_INTS : ONEOP_INT, {}, {}, {}};
  for (const int64_t number : numbers.cast_vector<int64_t>())
    value.ints.push_back({number, nullptr});
  return value;
}

// For the shape rule, before a run-time attribute has its value.
Value stand_in(const OneopAttribute& attribute) {
  const bool floats = attribute.kind == ONEOP_FLOAT || attribute.kind == ONEOP_FLOATS;
  const bool symbolic = (attribute.flags & ONEOP_SYMBOLIC) != 0;
  if (!symbolic && (attribute.flags & ONEOP_REQUIRED) == 0) return {};
  Value value{attribute.kind, {}, {}, {}};
  for (int64_t i = 0; i < std::max<int64_t>(attribute.length, 1); ++i) {
    if (floats) value.floats.push_back(1);
    if (!floats) value.ints.push_back(symbolic ? unknown() : OneopExtent{1, nullptr});
  }
  return value;
}

std::vector<OneopValue> raw(const std::vector<Value>& values) {
  std::vector<OneopValue> found;
  found.reserve(values.size());
  for (const Value& value : values) {
    const auto count =
        static_cast<int64_t>(value.ints.size() + value.floats.size() + value.text.size());
    found.push_back(
        {value.kind, count, value.ints.data(), value.floats.data(), value.text.c_str()});
  }
  return found;
}

int32_t parallel_for(void* /*pool*/, int64_t count, void (*task)(void*, int64_t), void* data) {
  ov::parallel_for(count, [&](int64_t i) { task(data, i); });
  return 0;
}

// OpenVINO's CPU plugin replaces these types throughout a model. An input that takes only the
// original gets it back.
ov::element::Type restored(const OneopPort& input, const ov::element::Type& type) {
  const auto takes = [&](const ov::element::Type& candidate) {
    return (input.dtypes >> number_of(candidate) & 1U) != 0;
  };
  for (const auto& [original, replacement] : {std::pair{ov::element::i64, ov::element::i32},
                                              {ov::element::f64, ov::element::f32},
                                              {ov::element::boolean, ov::element::u8}}) {
    if (type == replacement && !takes(type) && takes(original)) return original;
  }
  return type;
}

ov::Tensor converted(const ov::Tensor& tensor, const ov::element::Type& type) {
  if (tensor.get_element_type() == type) return tensor;
  ov::TensorVector results = {ov::Tensor(type, tensor.get_shape())};
  OPENVINO_ASSERT(ov::op::v0::Convert().evaluate(results, {tensor}));
  return results[0];
}

// Whether an input holds matrices, positions or the like, and not the data itself.
bool needs_precision(const OneopOperator& op, const OneopPort& input) {
  return input.autocast == ONEOP_FLOAT32 ||
         std::strcmp(input.variable, op.inputs[0].variable) != 0 ||
         (input.dtypes >> number_of(ov::element::f16) & 1U) == 0;
}

}  // namespace

std::string Value::spell() const {
  std::string words = std::to_string(kind) + " " + text;
  for (const OneopExtent& number : ints) words += std::to_string(number.value) + " ";
  for (const float number : floats) {
    int32_t bits = 0;
    std::memcpy(&bits, &number, sizeof bits);
    words += std::to_string(bits) + " ";
  }
  return words;
}

Value Value::parse(const std::string& words) {
  std::istringstream stream(words);
  Value value;
  stream >> value.kind;
  if (value.kind == ONEOP_STRING)
    return {ONEOP_STRING, {}, {}, words.substr(std::min<size_t>(2, words.size()))};
  for (int64_t number = 0; stream >> number;) {
    if (value.kind == ONEOP_FLOAT || value.kind == ONEOP_FLOATS) {
      const auto bits = static_cast<int32_t>(number);
      std::memcpy(&value.floats.emplace_back(), &bits, sizeof bits);
    } else {
      value.ints.push_back({number, nullptr});
    }
  }
  const bool single =
      value.kind == ONEOP_INT || value.kind == ONEOP_FLOAT || value.kind == ONEOP_BOOL;
  if (!stream.eof() || (single && value.ints.size() + value.floats.size() != 1))
    value.kind = ONEOP_OTHER;
  return value;
}

std::vector<int> run_time_attributes(const OneopOperator& op, const std::string& names) {
  std::vector<int> positions;
  std::istringstream stream(names);
  for (std::string name; std::getline(stream, name, ',');) {
    int i = 0;
    while (i < op.attribute_count && name != op.attributes[i].name) ++i;
    OPENVINO_ASSERT(i < op.attribute_count && op.attributes[i].kind != ONEOP_STRING, op.name,
                    " has no attribute '", name, "' that holds numbers");
    positions.push_back(i);
  }
  return positions;
}

Node::Node(const ov::OutputVector& inputs, Settings settings)
    : Op(inputs), settings_(std::move(settings)) {
  constructor_validate_and_infer_types();
}

void Node::look_up() {
  if (op_ != nullptr) return;
  library_ = &find_library(settings_.library);
  for (int i = 0; i < library_->operator_count; ++i) {
    if (settings_.type == library_->operators[i]->onnx_type) op_ = library_->operators[i];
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
  look_up();
  for (int i = 0; i < op_->attribute_count; ++i) {
    std::string words = settings_.values[i].spell();
    visitor.on_attribute(std::string("a_") + op_->attributes[i].name, words);
    settings_.values[i] = Value::parse(words);
  }
  return true;
}

std::shared_ptr<ov::Node> Node::clone_with_new_inputs(const ov::OutputVector& inputs) const {
  return std::make_shared<Node>(inputs, settings_);
}

std::vector<OneopShape> Node::infer(const std::vector<OneopShape>& inputs,
                                    const std::vector<OneopValue>& values) const {
  std::vector<OneopShape> outputs(op_->output_count);
  OneopError error;
  if (library_->infer(op_, values.data(), inputs.data(), outputs.data(), &error) != ONEOP_OK) {
    OPENVINO_THROW(error.message);
  }
  return outputs;
}

void Node::validate_and_infer_types() {
  look_up();
  const size_t expected = __builtin_popcountll(settings_.present) + run_time_.size();
  OPENVINO_ASSERT(settings_.present >> op_->input_count == 0 && get_input_size() == expected,
                  library_->name, "::", op_->name, ": expected at most ", op_->input_count,
                  " inputs");
  set_output_size(op_->output_count);
  std::vector<OneopShape> inputs(op_->input_count, {0, ONEOP_ABSENT, {}, -1, 0});
  size_t edge = 0;
  for (int i = 0; i < op_->input_count; ++i) {
    if ((settings_.present >> i & 1) == 0) continue;
    const ov::element::Type& type = get_input_element_type(edge);
    // The outputs stay unknown until the model is given its inputs' ranks.
    if (type.is_dynamic() || get_input_partial_shape(edge).rank().is_dynamic()) {
      for (int k = 0; k < op_->output_count; ++k)
        set_output_type(k, kNone, ov::PartialShape::dynamic());
      return;
    }
    if (needs_precision(*op_, op_->inputs[i])) keep_precise(input(edge));
    inputs[i] = describe(restored(op_->inputs[i], type), get_input_partial_shape(edge++));
  }
  std::vector<Value> values = settings_.values;
  for (const int i : run_time_) {
    keep_precise(input(edge));
    const auto* known = ov::as_type<ov::op::v0::Constant>(get_input_node_ptr(edge++));
    values[i] =
        known == nullptr ? stand_in(op_->attributes[i]) : value_from(op_->attributes[i], *known);
  }
  const std::vector<OneopShape> outputs = infer(inputs, raw(values));
  for (int i = 0; i < op_->output_count; ++i) {
    const auto dtype = static_cast<size_t>(outputs[i].dtype);
    set_output_type(i, dtype < std::size(kDtypes) ? kDtypes[dtype] : kDtypes[0],
                    shape_of(outputs[i]));
  }
}

bool Node::evaluate(ov::TensorVector& outputs, const ov::TensorVector& inputs) const {
  std::vector<OneopShape> shapes(op_->input_count, {0, ONEOP_ABSENT, {}, -1, 0});
  std::vector<const void*> data(op_->input_count);
  ov::TensorVector held;
  size_t edge = 0;
  for (int i = 0; i < op_->input_count; ++i) {
    if ((settings_.present >> i & 1) == 0) continue;
    const ov::Tensor& given = inputs[edge++];
    const ov::Tensor& tensor =
        held.emplace_back(converted(given, restored(op_->inputs[i], given.get_element_type())));
    shapes[i] = describe(tensor.get_element_type(), tensor.get_shape()), data[i] = tensor.data();
  }
  std::vector<Value> values = settings_.values;
  for (const int i : run_time_)
    values[i] = value_from(op_->attributes[i], ov::op::v0::Constant(inputs[edge++]));
  const std::vector<OneopValue> attributes = raw(values);
  const std::vector<OneopShape> found = infer(shapes, attributes);

  OneopTensor in[ONEOP_MAX_TENSORS], out[ONEOP_MAX_TENSORS];
  std::transform(shapes.begin(), shapes.end(), data.begin(), in, view_of);
  for (int i = 0; i < op_->output_count; ++i) {
    OPENVINO_ASSERT(number_of(outputs[i].get_element_type()) == found[i].dtype, library_->name,
                    "::", op_->name, ": OpenVINO has changed the dtype of ", op_->outputs[i].name);
    outputs[i].set_shape(shape_of(found[i]).to_shape());
    out[i] = view_of(found[i], outputs[i].data());
  }
  OneopContext context{ONEOP_CPU, -1, 0, nullptr, nullptr, nullptr, parallel_for};
  OneopError error;
  int64_t bytes = 0;
  if (library_->workspace(op_, attributes.data(), in, out, &context, &bytes, &error) != ONEOP_OK) {
    OPENVINO_THROW(error.message);
  }
  ov::Tensor workspace(ov::element::u8, {static_cast<size_t>(bytes)});
  context.workspace = workspace.data();
  if (library_->run(op_, attributes.data(), in, out, &context, &error) != ONEOP_OK) {
    OPENVINO_THROW(error.message);
  }
  return true;
}

}  // namespace oneop::hosts::openvino
