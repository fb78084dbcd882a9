// How a saved OpenVINO model spells an attribute's value.
#include "settings.h"

#include <algorithm>
#include <sstream>

namespace oneop::hosts::openvino {

std::string spell(const Value& value) {
  std::string words = text(static_cast<int>(value.kind), " ", value.text);
  for (const OneopExtent& number : value.ints) words += text(number.value, " ");
  for (const float number : value.floats) words += text(bit_cast<int32_t>(number), " ");
  return words;
}

Value parse(const std::string& words) {
  std::istringstream stream(words);
  int kind = ONEOP_NONE;
  stream >> kind;
  if (kind < ONEOP_NONE || kind > ONEOP_OTHER) return {ONEOP_OTHER, {}, {}, {}};
  if (kind == ONEOP_STRING) {
    return {ONEOP_STRING, {}, {}, words.substr(std::min<size_t>(2, words.size()))};
  }
  Value value{static_cast<OneopKind>(kind), {}, {}, {}};
  for (int64_t number = 0; stream >> number;) {
    if (kind == ONEOP_FLOAT || kind == ONEOP_FLOATS) {
      value.floats.push_back(bit_cast<float>(static_cast<int32_t>(number)));
    } else {
      value.ints.push_back({number, nullptr});
    }
  }
  const bool single = kind == ONEOP_INT || kind == ONEOP_FLOAT || kind == ONEOP_BOOL;
  if (!stream.eof() || (single && value.ints.size() + value.floats.size() != 1)) {
    value.kind = ONEOP_OTHER;
  }
  return value;
}

}  // namespace oneop::hosts::openvino
