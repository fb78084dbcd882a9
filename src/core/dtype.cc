// The names of element types.
#include <oneop/dtype.h>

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

}  // namespace oneop
