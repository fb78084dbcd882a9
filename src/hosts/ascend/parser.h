// Copies an ONNX node's attributes to its Ascend operator. Needs Huawei's headers.
#pragma once

#include <register/register.h>

#include <cstdio>
#include <map>
#include <nlohmann/json.hpp>

#include "bridge.h"

namespace oneop::hosts::ascend {

// atc gives all the attributes as one JSON text, and leaves out a field whose value is zero.
inline domi::Status parse_node(const char* name, const ge::Operator& source, ge::Operator& target) {
  try {
    const OneopSignature& op = find_operator(name);
    ge::AscendString words;
    if (source.GetAttr("attribute", words) != ge::GRAPH_SUCCESS) return domi::SUCCESS;
    std::map<std::string, nlohmann::json> given;
    for (const auto& item :
         nlohmann::json::parse(words.GetString()).value("attribute", nlohmann::json::array())) {
      given[item.at("name").get<std::string>()] = item;
    }
    for (int i = 0; i < op.attribute_count; ++i) {
      const char* key = op.attributes[i]->name;
      if (given.count(key) == 0) continue;
      const nlohmann::json& item = given[key];
      switch (op.attributes[i]->kind) {
        case ONEOP_INT: target.SetAttr(key, item.value("i", int64_t{0})); break;
        case ONEOP_BOOL: target.SetAttr(key, item.value("i", int64_t{0}) != 0); break;
        case ONEOP_STRING: target.SetAttr(key, item.value("s", std::string()).c_str()); break;
        case ONEOP_INTS: target.SetAttr(key, item.value("ints", std::vector<int64_t>())); break;
        case ONEOP_FLOATS: target.SetAttr(key, item.value("floats", std::vector<float>())); break;
        default:
          // A single float arrives with six digits, so the exporter sends its bits beside it.
          if (given.count(text(key, "_bits")) == 0) {
            throw std::invalid_argument(
                text(qualified_name(op), ": ", key, ": export with target=\"ascend\""));
          }
          target.SetAttr(key, bit_cast<float>(given[text(key, "_bits")].value("i", int32_t{0})));
      }
    }
    return domi::SUCCESS;
  } catch (const std::exception& problem) {
    std::fprintf(stderr, "%s\n", problem.what());
    return domi::FAILED;
  }
}

}  // namespace oneop::hosts::ascend
