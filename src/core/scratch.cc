// Finds the shapes of the scratch that an operator declares.
#include "core.h"

namespace oneop::detail {
namespace {

int64_t extent_of(const Definition& definition, const OneopValue* values, const Tensor* tensors,
                  int name) {
  const int position = definition.axis_names[name].attribute;
  if (position < 0) return core::extent_named(definition, tensors, name);
  const Extent extent = core::extent_given(definition.attributes[position], values[position]);
  if (extent.value() < 0)
    reject(definition.attributes[position].name, "no negative extent", extent.value());
  return extent.value();
}

}  // namespace

Tensor Definition::describe_scratch(size_t k, const OneopValue* values,
                                    const Tensor* tensors) const {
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
      multiply(extent, extent_of(*this, values, tensors, axis_name));
    }
    array.strides[axis] = count;
    multiply(count, extent);
  }
  return array;
}

}  // namespace oneop::detail
