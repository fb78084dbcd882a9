// All of the Ascend host that needs none of Huawei's headers.
#include "bridge.h"

#include <algorithm>
#include <cstring>

namespace oneop::hosts::ascend {
namespace {

constexpr std::pair<int32_t, DType> kVendorDtypes[] = {
    {0, DType::float32}, {1, DType::float16},  {2, DType::int8},     {3, DType::int32},
    {4, DType::uint8},   {6, DType::int16},    {7, DType::uint16},   {8, DType::uint32},
    {9, DType::int64},   {11, DType::float64}, {12, DType::boolean}, {27, DType::bfloat16}};

}  // namespace

const OneopSignature& find_operator(const char* name) {
  for (const OneopSignature* op : forward_operators()) {
    if (std::strcmp(op->name, name) == 0) return *op;
  }
  throw std::runtime_error(text(library().name, " has no operator ", name));
}

int32_t to_table(int32_t ascend_dtype) {
  for (const auto& pair : kVendorDtypes) {
    if (pair.first == ascend_dtype) return static_cast<int32_t>(pair.second);
  }
  return 0;
}

int32_t from_table(int32_t dtype) {
  for (const auto& pair : kVendorDtypes) {
    if (static_cast<int32_t>(pair.second) == dtype) return pair.first;
  }
  throw std::runtime_error(text("Ascend lacks ", name_of(static_cast<DType>(dtype))));
}

std::vector<Description> infer(const OneopSignature& op, const Attributes& attributes,
                               const std::vector<Description>& inputs) {
  attributes.validate(op);
  const std::vector<int64_t> unknown_rank = {-2};
  std::vector<OneopShape> shapes(op.input_count, shape_of(absent_tensor()));
  std::vector<int32_t> dtypes(op.input_count);
  bool ranked = true;
  for (size_t i = 0; i < std::min(inputs.size(), shapes.size()); ++i) {
    const Description& input = inputs[i];
    if (!input.present) continue;
    dtypes[i] = to_table(input.dtype);
    ranked = ranked && input.shape != unknown_rank;
    shapes[i] = shape_of(make_tensor(nullptr, dtypes[i], static_cast<int64_t>(input.shape.size()),
                                     input.shape.data()));
    for (OneopExtent& extent : shapes[i].extents) {
      if (extent.value < 0) extent = unknown_extent();
    }
  }
  if (ranked) shapes = infer_shapes(op, attributes, shapes);

  std::vector<Description> outputs(op.output_count);
  for (int i = 0; i < op.output_count; ++i) {
    outputs[i] = {
        from_table(output_dtype(op, *op.outputs[i], attributes, dtypes.data())), {}, true};
    if (!ranked) outputs[i].shape = unknown_rank;
    for (int axis = 0; ranked && axis < shapes[i].rank; ++axis) {
      const OneopExtent& extent = shapes[i].extents[axis];
      outputs[i].shape.push_back(extent.algebra == nullptr ? extent.value : -1);
    }
  }
  return outputs;
}

uint32_t run(const char* name, std::vector<Value> attributes,
             const std::vector<OneopTensor>& inputs, const std::vector<OneopTensor>& outputs,
             std::string& error) {
  try {
    const OneopSignature& op = find_operator(name);
    attributes.resize(op.attribute_count);
    const Attributes values(std::move(attributes));
    Call call(op, values);
    call.bind(inputs, outputs);
    OneopContext context{ONEOP_CPU, -1, 0, nullptr, nullptr, nullptr, nullptr};
    const HeapWorkspace workspace(call, context);
    call.run(context);
    return 0;
  } catch (const std::invalid_argument& problem) {
    error = problem.what();
    return 1;
  } catch (const std::exception& problem) {
    error = problem.what();
    return 2;
  }
}

}  // namespace oneop::hosts::ascend
