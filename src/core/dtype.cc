// The names of element types.
#include <oneop/dtype.h>

#include "core.h"

namespace oneop {

const char* name_of(DType dtype) {
#define ONEOP_CASE(name, number, Type, words) \
  case DType::name: return words;
  switch (dtype) {
    ONEOP_DTYPES(ONEOP_CASE)
    case DType::unknown: break;
  }
#undef ONEOP_CASE
  // No operator takes these, but a refusal names them.
  switch (static_cast<int>(dtype)) {
    case 8: return "string";
    case 12: return "uint32";
    case 13: return "uint64";
    case 14: return "complex64";
    case 15: return "complex128";
    default: return "another dtype";
  }
}

DType core::dtype_named(const std::string& name, uint32_t mask) {
  for (int number = 0; number < 32; ++number) {
    const auto dtype = static_cast<DType>(number);
    if ((mask >> number & 1U) != 0 && name == name_of(dtype)) return dtype;
  }
  return DType::unknown;
}

}  // namespace oneop
