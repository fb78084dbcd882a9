// The AI CPU kernel entry, for any operator. Needs Huawei's headers.
#pragma once

#include <cpu_kernel.h>
#include <cust_cpu_utils.h>

#include "bridge.h"

namespace oneop::hosts::ascend {

inline OneopTensor view_of(aicpu::Tensor* tensor) {
  if (tensor == nullptr || tensor->GetTensorShape() == nullptr) return absent_tensor();
  const std::vector<int64_t> shape = tensor->GetTensorShape()->GetDimSizes();
  return make_tensor(tensor->GetData(), to_table(tensor->GetDataType()),
                     static_cast<int64_t>(shape.size()), shape.data());
}

inline Value value_of(const OneopAttributeInfo& declared, aicpu::AttrValue* given) {
  if (given == nullptr) return {};
  Value value{static_cast<OneopKind>(declared.kind), {}, {}, {}};
  switch (value.kind) {
    case ONEOP_INT: value.ints = {{given->GetInt(), nullptr}}; break;
    case ONEOP_BOOL: value.ints = {{given->GetBool() ? 1 : 0, nullptr}}; break;
    case ONEOP_FLOAT: value.floats = {given->GetFloat()}; break;
    case ONEOP_STRING: value.text = given->GetString(); break;
    case ONEOP_FLOATS: value.floats = given->GetListFloat(); break;
    default:
      for (const int64_t item : given->GetListInt()) value.ints.push_back({item, nullptr});
  }
  return value;
}

inline uint32_t compute(const char* name, aicpu::CpuKernelContext& context) {
  using namespace aicpu;  // for the logging macro
  std::string error;
  uint32_t status = 2;
  try {
    const OneopSignature& op = find_operator(name);
    std::vector<Value> attributes;
    std::vector<OneopTensor> inputs;
    std::vector<OneopTensor> outputs;
    for (int i = 0; i < op.attribute_count; ++i) {
      attributes.push_back(value_of(*op.attributes[i], context.GetAttr(op.attributes[i]->name)));
    }
    for (uint32_t i = 0; i < context.GetInputsSize(); ++i)
      inputs.push_back(view_of(context.Input(i)));
    for (uint32_t i = 0; i < context.GetOutputsSize(); ++i)
      outputs.push_back(view_of(context.Output(i)));
    status = run(name, std::move(attributes), inputs, outputs, error);
  } catch (const std::exception& problem) {
    error = problem.what();
  }
  if (status != 0) CUST_KERNEL_LOG_ERROR(context, "%s", error.c_str());
  return status;
}

}  // namespace oneop::hosts::ascend
