// Shares the indices of a kernel among the CPU's tasks.
#include <oneop/detail/indices.h>

#include "core.h"

namespace oneop::detail {
namespace {

constexpr int64_t kTaskElements = 8192;

// What one axis is: its letter, or how far it is from the end of the leading axes as a negative
// number, or 0 if it is no batch axis.
int label(std::string_view axes, int rank, int axis) {
  const auto length = static_cast<int>(axes.size());
  if (core::takes_leading_axes(axes)) return min(axis - (rank - (length - 3)), 0);
  return axis < length && axes[axis] != '_' ? axes[axis] : 0;
}

// Whether `tensor` has a part of its own for each of the `extent` pieces of a batch axis.
bool is_split(const Port& port, const Tensor& tensor, int batch_axis, int64_t extent) {
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (label(port.batch_axes, tensor.rank, axis) != batch_axis) continue;
    return extent > 0 && tensor.shape[axis] % extent == 0;
  }
  return false;
}

}  // namespace

Walk::Walk(const Layout& indices, int64_t work, uint32_t shared) : domain(indices), axes{} {
  int placed = 0;
  int64_t together = 1;
  for (const bool outer : {true, false}) {
    for (int axis = 0; axis < domain.rank; ++axis) {
      if (((shared >> axis & 1U) != 0) != outer) continue;
      axes[placed++] = axis;
      if (!outer) together *= max<int64_t>(domain.shape[axis], 1);
    }
  }
  chunk = ceil_div(ceil_div(kTaskElements, max<int64_t>(work, 1)), together) * together;
}

Index Walk::start(int64_t position) const {
  Index index{{}, domain.rank};
  for (int i = domain.rank - 1; i >= 0; position /= domain.shape[axes[i--]]) {
    index.at[axes[i]] = position % domain.shape[axes[i]];
  }
  return index;
}

Walk plan_walk(const Definition& definition, const Tensor* tensors, int inner_rank,
               uint64_t summed) {
  const size_t count = definition.inputs.size() + definition.outputs.size();
  size_t indexed = definition.inputs.size();
  for (size_t n = 0; n < count; ++n) {
    if (definition.port(n).indexes) indexed = n;
  }
  const Port& port = definition.port(indexed);
  const Tensor& whole = tensors[indexed];
  core::insist(whole.present(), "at() is called for the indices of ", port.name,
               ", which is absent. Choose another tensor with indexes()");
  core::insist(whole.rank >= inner_rank, "kInnerRank exceeds the rank of ", port.name);
  Layout domain = whole;
  domain.rank -= inner_rank;

  uint32_t shared = ~0U;
  for (size_t n = 0; n < count; ++n) {
    if ((summed >> n & 1U) == 0 || tensors[n].count() == 0) continue;
    for (int axis = 0; axis < domain.rank; ++axis) {
      const int batch_axis = label(port.batch_axes, whole.rank, axis);
      if (batch_axis == 0 ||
          !is_split(definition.port(n), tensors[n], batch_axis, domain.shape[axis])) {
        shared &= ~(1U << axis);
      }
    }
  }
  return {domain, whole.count() / max<int64_t>(domain.count(), 1), shared};
}

}  // namespace oneop::detail
