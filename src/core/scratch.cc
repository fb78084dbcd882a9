// Finds the shapes of the scratch that an operator declares.
#include "core.h"

namespace oneop::detail {

Tensor Definition::describe_scratch(size_t k, const Tensor* tensors) const {
  const Port& own = scratch[k];
  Tensor array;
  array.name = own.name;
  array.rank = static_cast<int>(own.shape.axes.size());
  int64_t count = 1;
  const auto multiply = [&](int64_t& product, int64_t factor) {
    if (__builtin_mul_overflow(product, factor, &product) || product > int64_t{1} << 48) {
      reject(own.name, "scratch of at most 2^48 elements", "more");
    }
  };
  for (int axis = array.rank - 1; axis >= 0; --axis) {
    int64_t& extent = array.shape[axis] = own.shape.axes[axis].factor;
    for (const int axis_name : own.shape.axes[axis].names) {
      multiply(extent, core::extent_named(*this, tensors, axis_name));
    }
    array.strides[axis] = count;
    multiply(count, extent);
  }
  return array;
}

}  // namespace oneop::detail
