// The graph engine's shape inference, for any operator. Needs Huawei's headers.
#pragma once

#include <graph/operator_reg.h>

#include <cstdio>

#include "bridge.h"

namespace oneop::hosts::ascend {

inline Value value_of(const OneopAttributeInfo& declared, const ge::Operator& node) {
  Value value{static_cast<OneopKind>(declared.kind), {}, {}, {}};
  const auto read = [&](auto& into) {
    return node.GetAttr(declared.name, into) == ge::GRAPH_SUCCESS;
  };
  std::vector<int64_t> ints;
  ge::AscendString letters;
  bool flag = false;
  bool found = false;
  switch (value.kind) {
    case ONEOP_INT: found = read(ints.emplace_back()); break;
    case ONEOP_BOOL: found = read(flag), ints = {flag ? 1 : 0}; break;
    case ONEOP_FLOAT: found = read(value.floats.emplace_back()); break;
    case ONEOP_STRING: found = read(letters), value.text = found ? letters.GetString() : ""; break;
    case ONEOP_FLOATS: found = read(value.floats); break;
    default: found = read(ints);
  }
  for (const int64_t item : ints) value.ints.push_back({item, nullptr});
  return found ? value : Value{};
}

inline ge::graphStatus infer_node(const char* name, ge::Operator& node) {
  try {
    const OneopSignature& op = find_operator(name);
    std::vector<Value> values;
    std::vector<Description> inputs;
    for (int i = 0; i < op.attribute_count; ++i)
      values.push_back(value_of(*op.attributes[i], node));
    for (int i = 0; i < op.input_count; ++i) {
      ge::TensorDesc it;
      const bool present = node.TryGetInputDesc(op.inputs[i]->name, it) == ge::GRAPH_SUCCESS;
      inputs.push_back({it.GetDataType(), it.GetShape().GetDims(), present});
    }
    const std::vector<Description> outputs = infer(op, Attributes(std::move(values)), inputs);
    for (int i = 0; i < op.output_count; ++i) {
      ge::TensorDesc it = node.GetOutputDescByName(op.outputs[i]->name);
      it.SetShape(ge::Shape(outputs[i].shape));
      it.SetDataType(static_cast<ge::DataType>(outputs[i].dtype));
      if (node.UpdateOutputDesc(op.outputs[i]->name, it) != ge::GRAPH_SUCCESS)
        return ge::GRAPH_FAILED;
    }
    return ge::GRAPH_SUCCESS;
  } catch (const std::exception& problem) {
    std::fprintf(stderr, "%s\n", problem.what());
    return ge::GRAPH_FAILED;
  }
}

}  // namespace oneop::hosts::ascend
