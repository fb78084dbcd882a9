// One OpenVINO operation that stands for any operator. It calls version 1 of the table, which every
// library has.
#pragma once

#include <oneop/c_api.h>

#include <openvino/op/op.hpp>
#include <string>
#include <vector>

namespace oneop::hosts::openvino {

// The last library of that name that was added. Throws if there is none.
const OneopLibrary& find_library(const std::string& name);

// An attribute's value.
struct Value {
  int32_t kind = ONEOP_NONE;
  std::vector<OneopExtent> ints;
  std::vector<float> floats;
  std::string text;

  // As a saved model holds it: the kind's number and a space, then the text, or each number and a
  // space. A float is written as the integer that has its bits.
  std::string spell() const;
  static Value parse(const std::string& words);
};

// What a saved model holds of a node, beside its edges.
struct Settings {
  std::string library, type;
  int64_t present = 0;   // bit n: the operator's input n is among the node's
  std::string run_time;  // the attributes that are its last inputs, with commas between
  std::vector<Value> values;
};

// The positions of the attributes that `names` lists.
std::vector<int> run_time_attributes(const OneopOperator& op, const std::string& names);

class Node : public ov::op::Op {
 public:
  OPENVINO_OP("Oneop");

  Node() = default;
  Node(const ov::OutputVector& inputs, Settings settings);

  bool visit_attributes(ov::AttributeVisitor& visitor) override;
  void validate_and_infer_types() override;
  std::shared_ptr<ov::Node> clone_with_new_inputs(const ov::OutputVector& inputs) const override;
  bool has_evaluate() const override { return true; }
  bool evaluate(ov::TensorVector& outputs, const ov::TensorVector& inputs) const override;

 private:
  void look_up();
  std::vector<OneopShape> infer(const std::vector<OneopShape>& inputs,
                                const std::vector<OneopValue>& values) const;

  Settings settings_;
  const OneopLibrary* library_ = nullptr;
  const OneopOperator* op_ = nullptr;
  std::vector<int> run_time_;
};

}  // namespace oneop::hosts::openvino
