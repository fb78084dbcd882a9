// What a saved OpenVINO model holds of a node, beside its edges. It may only gain fields.
#pragma once

#include <string>
#include <vector>

#include "../common/call.h"

namespace oneop::hosts::openvino {

struct Settings {
  std::string library, type;
  int64_t present = 0;   // bit n: the operator's input n is among the node's
  std::string run_time;  // the attributes that are its last inputs, with commas between
  std::vector<Value> values;
  // Of the operator's inputs in the ONNX file, by the table's numbers. With these, the node gives
  // its outputs in their carriers (dtypes.h). Files from oneop 0.2 have none.
  std::vector<int32_t> dtypes;
};

// A value is stored as its kind's number and a space, then the text, or each number and a space. A
// float is written as the integer that has its bits.
std::string spell(const Value& value);
// What cannot be read gets the kind ONEOP_OTHER, for the library to refuse.
Value parse(const std::string& words);

}  // namespace oneop::hosts::openvino
