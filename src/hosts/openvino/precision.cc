// Keeps OpenVINO's automatic half precision away from matrices and positions.
#include "precision.h"

#include <openvino/op/matmul.hpp>
#include <openvino/op/util/convolution_base.hpp>
#include <openvino/op/util/precision_sensitive_attribute.hpp>
#include <unordered_set>

// The CPU plugin heeds only these marks, whose header OpenVINO does not install. A release has one
// of the two.
namespace ov {
__attribute__((weak)) void disable_conversion(const std::shared_ptr<Node>& node,
                                              const element::Type& to);
__attribute__((weak)) void disable_fp16_compression(const std::shared_ptr<Node>& node);
}  // namespace ov

namespace oneop::hosts::openvino {
namespace {

void mark(const std::shared_ptr<ov::Node>& node) {
  if (ov::disable_conversion != nullptr) {
    for (const auto& type : {ov::element::f16, ov::element::bf16})
      ov::disable_conversion(node, type);
    return;
  }
  OPENVINO_ASSERT(ov::disable_fp16_compression != nullptr,
                  "oneop cannot keep this OpenVINO from rounding positions to half precision");
  ov::disable_fp16_compression(node);
}

// A product of transforms or points sums at most four terms.
bool is_learned_layer(const ov::Node& node) {
  const auto* product = ov::as_type<const ov::op::v0::MatMul>(&node);
  if (product == nullptr) return ov::is_type<ov::op::util::ConvolutionBase>(&node);
  const ov::PartialShape& shape = product->get_input_partial_shape(0);
  if (shape.rank().is_dynamic()) return false;
  return shape[product->get_transpose_a() && shape.size() > 1 ? -2 : -1].get_min_length() > 4;
}

}  // namespace

void keep_precise(const ov::Input<ov::Node>& input) {
  ov::mark_as_precision_sensitive(input);
  ov::OutputVector pending = {input.get_source_output()};
  std::unordered_set<const ov::Node*> seen;
  while (!pending.empty()) {
    const ov::Output<ov::Node> value = pending.back();
    pending.pop_back();
    const std::shared_ptr<ov::Node> node = value.get_node_shared_ptr();
    if (!value.get_element_type().is_real() || !seen.insert(node.get()).second) continue;
    mark(node);
    if (is_learned_layer(*node)) continue;
    for (const ov::Output<ov::Node>& source : node->input_values()) pending.push_back(source);
  }
}

}  // namespace oneop::hosts::openvino
