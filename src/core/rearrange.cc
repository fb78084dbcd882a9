// Copes with tensors whose lanes lie apart in memory, as an image's channels do.
//
// The CPU's kernel gets such a tensor with its lanes innermost: a copy of the whole, or for an
// output a tile at a time. A GPU's threads can run in any order, so they follow the largest
// tensor's.
#include <oneop/detail/plan.h>

#include <algorithm>

#include "core.h"
#include "movers.h"

namespace oneop::detail {
namespace {

using core::has;

constexpr int64_t kMostElementsPerIndex = 16;  // a larger tensor may be mostly left alone
constexpr int64_t kCacheBytes = 1 << 19;

// An odd number of blocks. Each block is then aligned, and the same block of many runs does not
// crowd into a few of the cache's sets.
int64_t padded_line(int64_t extent) {
  return extent < 2 * kMostLanes ? extent : (ceil_div(extent, kMostLanes) | 1) * kMostLanes;
}

}  // namespace

void Plan::rearrange(const Domain& domain, bool any_order, uint64_t tiled, Tensor* tensors,
                     Workspace& workspace) {
  const size_t inputs = definition_->inputs.size();
  const auto lanes_of = [&](size_t n) {
    return core::axis_named(definition_->port(n), tensors[n], domain.lane_name);
  };
  uint64_t apart = 0;
  int64_t largest = 0;
  for (size_t n = 0; n < tensor_count(); ++n) {
    const Tensor& tensor = tensors[n];
    const int axis = lanes_of(n);
    if (axis < 0 || has(tiled, n) || tensor.count() == 0 || tensor.shape[axis] == 1) continue;
    if (tensor.count() > largest) {
      largest = tensor.count();
      lanes_innermost_ = tensor.strides[axis] == 1;
    }
    constexpr uint32_t kKeptAsItIs = ONEOP_MUTATED | ONEOP_CONTIGUOUS | ONEOP_SHAPE_ONLY;
    if (tensor.strides[axis] != 1 && (definition_->port(n).flags & kKeptAsItIs) == 0) {
      apart |= uint64_t{1} << n;
    }
  }
  if (context_.on_cuda()) return;

  // Tiles of outputs change the order of the calls, and that of a sum must not depend on strides.
  const uint64_t fresh = apart >> inputs << inputs & ~uint64_t{definition_->initialised_tensors()};
  if (any_order && fresh != 0 && tile_outputs(domain, fresh, tensors)) apart &= ~fresh;

  for (size_t n = 0; n < tensor_count(); ++n) {
    Tensor& seen = tensors[n];
    const bool mostly_unread =
        domain.lane_axis >= 0 && seen.count() / kMostElementsPerIndex > domain.indices.count();
    if (!has(apart, n) || mostly_unread) continue;
    const Tensor own = seen;
    const int64_t extent = own.shape[lanes_of(n)];
    const int64_t span =
        core::move_innermost(seen, lanes_of(n), n < inputs ? padded_line(extent) : extent);
    seen.data = workspace.take<char>({span, size_of(own.dtype)}).data;
    rearranged_.push_back({static_cast<int>(n), own, seen, 0});
    // One block of lanes at a time needs only its own part of the copy to be in the cache.
    if (any_order && tiled_.empty() && span * size_of(own.dtype) > kCacheBytes) {
      group_by(~0U, domain.lane_axis);
    }
  }
}

}  // namespace oneop::detail
