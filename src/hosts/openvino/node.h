// One OpenVINO operation that stands for any operator.
#pragma once

#include <openvino/op/op.hpp>
#include <vector>

#include "settings.h"

namespace oneop::hosts::openvino {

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
  ov::element::Type kernel_type(int input, const ov::element::Type& given) const;
  void look_up();
  bool has_input(int position) const { return (settings_.present >> position & 1) != 0; }

  Settings settings_;
  const OneopSignature* op_ = nullptr;
  std::vector<int> run_time_;
};

}  // namespace oneop::hosts::openvino
