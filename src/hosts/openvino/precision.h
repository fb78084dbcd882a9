// Keeps OpenVINO's automatic half precision away from matrices and positions.
#pragma once

#include <openvino/core/node.hpp>

namespace oneop::hosts::openvino {

// Marks the nodes that compute an input, back to the nearest learned layers and including those.
void keep_precise(const ov::Input<ov::Node>& input);

}  // namespace oneop::hosts::openvino
