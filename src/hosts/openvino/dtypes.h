// OpenVINO's CPU plugin replaces several dtypes throughout a model, each by a carrier. A kernel
// gets the dtypes that the ONNX file had, and its results travel on in their carriers.
#pragma once

#include <openvino/runtime/tensor.hpp>
#include <vector>

#include "../common/call.h"

namespace oneop::hosts::openvino {

// Between OpenVINO's types and the table's numbers, where 0 is unknown.
int32_t number_of(const ov::element::Type& type);
ov::element::Type type_of(int32_t number);

ov::element::Type carrier_of(const ov::element::Type& type);

// The type in which the kernel gets an input that arrives as `type`. `original` may be 0.
ov::element::Type restored(const OneopPortInfo& input, int32_t original,
                           const ov::element::Type& type);

ov::Tensor converted(const ov::Tensor& tensor, const ov::element::Type& type);

// Copies an output into its carrier. Throws if an integer does not fit.
void carry(const OneopSignature& op, int output, const ov::Tensor& values, ov::Tensor& carrier);

// Throws if the operator's data, as against its indices or matrices, would lose digits.
void refuse_narrowed_data(const OneopSignature& op, const std::vector<int32_t>& inputs,
                          const std::vector<int32_t>& outputs);

}  // namespace oneop::hosts::openvino
