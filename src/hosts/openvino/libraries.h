// The oneop libraries that the bridge has opened.
#pragma once

#include <oneop/table.h>

#include <string>
#include <vector>

namespace oneop::hosts::openvino {

// Of several libraries with one name, these two know only the last that was added.
std::vector<const OneopTable*> libraries();
// Throws if there is none.
const OneopTable& find_library(const std::string& name);

}  // namespace oneop::hosts::openvino
