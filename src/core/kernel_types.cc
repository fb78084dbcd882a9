// Chooses a kernel's T, and refuses a kernel whose dtypes can never match its signature.
#include <oneop/error.h>

#include <algorithm>
#include <cstring>

#include "core.h"

namespace oneop::detail {
namespace {

bool has_kernel_type(const Port& port) { return std::strcmp(port.variable, "T") == 0; }

// Whether the port can hold `viewed` when the kernel's T is `type`.
bool can_hold(const Port& port, DType type, DType viewed) {
  if (viewed == DType::unknown || port.dtype_attribute != nullptr) return true;
  return std::any_of(std::begin(kDtypes), std::end(kDtypes), [&](DType dtype) {
    const bool possible = has_kernel_type(port) ? dtype == type : holds(port.dtypes, dtype);
    return possible && viewed == ((port.flags & ONEOP_WIDENED) != 0 ? widened(dtype) : dtype);
  });
}

// Orders dtypes by how much of the others they keep.
int breadth(DType dtype) { return size_of(dtype) + (is_floating(dtype) ? 8 : 0); }

}  // namespace

DType Definition::kernel_type(const Tensor* tensors) const {
  const auto allowed = [&](DType dtype) {
    return std::find(types.begin(), types.end(), dtype) != types.end();
  };
  for (size_t n = 0; n < inputs.size(); ++n) {
    if (!tensors[n].present() || !has_kernel_type(inputs[n])) continue;
    if (allowed(tensors[n].dtype)) return tensors[n].dtype;
    reject(inputs[n].name, "one of the struct's Types", name_of(tensors[n].dtype));
  }
  DType widest = DType::unknown;
  for (size_t n = 0; n < inputs.size() + outputs.size(); ++n) {
    const DType dtype = tensors[n].dtype;
    if (tensors[n].present() && allowed(dtype) && breadth(dtype) > breadth(widest)) widest = dtype;
  }
  return widest == DType::unknown ? types[0] : widest;
}

void Definition::expect_dtypes(const char* function,
                               const std::vector<std::vector<DType>>& viewed) const {
  size_t n = 0;
  for (size_t t = 0; t < types.size(); ++t) {
    n = 0;
    while (n < viewed[t].size() && can_hold(port(n), types[t], viewed[t][n])) ++n;
    if (n == viewed[t].size()) return;
  }
  throw std::logic_error(text(function, "() takes '", port(n).name,
                              "' as a dtype that it is not declared to have. Its parameters are "
                              "the inputs and then the outputs, in the order of the declaration"));
}

void Definition::expect_element_dtypes() const {
  uint32_t own = 0;
  for (const DType type : types) own |= 1U << static_cast<int>(type);
  const bool converts = (own & Floating::kMask) != 0;
  const bool typed = std::any_of(inputs.begin(), inputs.end(), has_kernel_type);
  for (size_t n = 0; n < inputs.size() + outputs.size(); ++n) {
    const Port& tensor = port(n);
    if (tensor.dtype_attribute != nullptr) continue;
    const bool written = n >= inputs.size() || core::is_mutated(tensor);
    const uint32_t converted = !converts ? 0 : written ? Floating::kMask : AnyType::kMask;
    core::insist((tensor.dtypes & (own | converted)) != 0, "element() works in T, which it cannot ",
                 written ? "store in '" : "read from '", tensor.name,
                 "'. Give the struct's Types that dtype, or write at() in its place");
    core::insist(typed || !holds(tensor.dtypes, DType::float64) || holds(own, DType::float64),
                 "element() would round '", tensor.name,
                 "' to float32. Add double to the struct's Types");
  }
}

}  // namespace oneop::detail
