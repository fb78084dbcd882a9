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

bool allows(const Definition& op, DType dtype) {
  return std::find(op.types.begin(), op.types.end(), dtype) != op.types.end();
}

// The dtype of the inputs whose variable is T, or unknown if the call has none.
DType declared_type(const Definition& op, const Tensor* tensors) {
  for (size_t n = 0; n < op.inputs.size(); ++n) {
    if (!tensors[n].present() || !has_kernel_type(op.inputs[n])) continue;
    if (allows(op, tensors[n].dtype)) return tensors[n].dtype;
    reject(op.inputs[n].name, "one of the struct's Types", name_of(tensors[n].dtype));
  }
  return DType::unknown;
}

// The widest of a call's dtypes that T can be.
DType widest_type(const Definition& op, const Tensor* tensors) {
  DType widest = DType::unknown;
  for (size_t n = 0; n < op.tensor_count(); ++n) {
    const DType dtype = tensors[n].dtype;
    if (!tensors[n].present() || !allows(op, dtype)) continue;
    if (breadth(dtype) > breadth(widest)) widest = dtype;
  }
  return widest == DType::unknown ? op.types[0] : widest;
}

}  // namespace

DType Definition::kernel_type(const Tensor* tensors) const {
  const DType declared = declared_type(*this, tensors);
  if (declared != DType::unknown && !converts) return declared;
  const DType widest = widest_type(*this, tensors);
  if (converts && derived_from == nullptr && widest != DType::float64) {
    for (size_t n = inputs.size(); n < tensor_count(); ++n) {
      if (!tensors[n].present() || tensors[n].dtype != DType::float64) continue;
      reject(port(n).name, "a narrower dtype, since the struct's Types lack double", "float64");
    }
  }
  const bool widens = converts && is_floating(declared) && widest == DType::float64;
  return declared == DType::unknown || widens ? widest : declared;
}

void Definition::expect_dtypes(const char* function,
                               const std::vector<std::vector<Access>>& accesses) const {
  size_t n = 0;
  for (size_t t = 0; t < types.size(); ++t) {
    n = 0;
    while (n < accesses[t].size() && can_hold(port(n), types[t], accesses[t][n].viewed)) ++n;
    if (n == accesses[t].size()) return;
  }
  throw std::logic_error(text(function, "() takes '", port(n).name,
                              "' as a dtype that it is not declared to have. Its parameters are "
                              "the inputs and then the outputs, in the order of the declaration"));
}

void Definition::expect_element_dtypes() const {
  uint32_t own = 0;
  for (const DType type : types) own |= 1U << static_cast<int>(type);
  const bool fractional = (own & kAnyFloat) != 0;
  for (size_t n = 0; n < tensor_count(); ++n) {
    const Port& tensor = port(n);
    if (tensor.dtype_attribute != nullptr) continue;
    const bool written = n >= inputs.size() || core::is_mutated(tensor);
    const uint32_t converted = !fractional ? 0 : written ? kAnyFloat : AnyType::kMask;
    core::insist((tensor.dtypes & (own | converted)) != 0, "element() works in T, which it cannot ",
                 written ? "store in '" : "read from '", tensor.name,
                 "'. Write at() in its place, or give the struct's Types that dtype");
    core::insist(!written || tensor.dtypes != Types<double>::kMask || holds(own, DType::float64),
                 "element() would round '", tensor.name,
                 "' to float32. Add double to the struct's Types");
  }
}

}  // namespace oneop::detail
