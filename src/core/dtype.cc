// The names of element types.
#include <oneop/dtype.h>

#include "core.h"

namespace oneop {

const char* name_of(DType dtype) {
  // Indexed by ONNX's numbers, including those that no operator takes, to word the refusal.
  static constexpr const char* kNames[] = {nullptr,      "float32", "uint8",  "int8",   "uint16",
                                           "int16",      "int32",   "int64",  "string", "bool",
                                           "float16",    "float64", "uint32", "uint64", "complex64",
                                           "complex128", "bfloat16"};
  const auto number = static_cast<int>(dtype);
  return number > 0 && number <= static_cast<int>(DType::bfloat16) ? kNames[number]
                                                                   : "another dtype";
}

DType core::dtype_named(const std::string& name, uint32_t mask) {
  for (int number = 0; number < 32; ++number) {
    const auto dtype = static_cast<DType>(number);
    if ((mask >> number & 1U) != 0 && name == name_of(dtype)) return dtype;
  }
  return DType::unknown;
}

}  // namespace oneop
