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
constexpr int64_t kTileElements = 4096, kMostTileElements = 65536;

// Lays a tensor out with `axis` innermost and `line` elements for each run of it. Returns the
// elements that it then spans.
int64_t move_innermost(Layout& layout, int axis, int64_t line) {
  int64_t step = line;
  layout.strides[axis] = 1;
  for (int other = layout.rank - 1; other >= 0; --other) {
    if (other == axis) continue;
    layout.strides[other] = step;
    step *= layout.shape[other];
  }
  return step;
}

// An odd number of blocks. Each block is then aligned, and the same block of many runs does not
// crowd into a few of the cache's sets.
int64_t padded_line(int64_t extent) {
  return extent < 2 * kMostLanes ? extent : (ceil_div(extent, kMostLanes) | 1) * kMostLanes;
}

}  // namespace

void Plan::rearrange(const Domain& domain, uint64_t sums, Tensor* tensors, Workspace& workspace) {
  const size_t inputs = definition_->inputs.size();
  const auto lanes_of = [&](size_t n) {
    return core::axis_named(definition_->port(n), tensors[n], domain.lane_name());
  };
  uint64_t apart = 0;
  int64_t largest = 0;
  for (size_t n = 0; n < tensor_count(); ++n) {
    const Tensor& tensor = tensors[n];
    const int axis = lanes_of(n);
    if (axis < 0 || tensor.count() == 0 || tensor.shape[axis] == 1) continue;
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

  // These change the order of the calls, and that of a sum must not depend on strides.
  const bool any_order = sums == 0;
  const uint64_t fresh = apart >> inputs << inputs & ~uint64_t{definition_->initialised_tensors()};
  if (any_order && fresh != 0 && tile(domain, fresh, tensors)) apart &= ~fresh;

  for (size_t n = 0; n < tensor_count(); ++n) {
    Tensor& seen = tensors[n];
    if (!has(apart, n) || seen.count() / kMostElementsPerIndex > domain.indices.count()) continue;
    const Tensor own = seen;
    const int64_t extent = own.shape[lanes_of(n)];
    const int64_t span =
        move_innermost(seen, lanes_of(n), n < inputs ? padded_line(extent) : extent);
    seen.data = workspace.take<char>({span, size_of(own.dtype)}).data;
    rearranged_.push_back({static_cast<int>(n), own, seen, 0});
    // One block of lanes at a time needs only its own part of the copy to be in the cache.
    if (any_order && tiled_.empty() && span * size_of(own.dtype) > kCacheBytes) {
      group_by(~0U, domain.lane_axis);
    }
  }
}

// The calls at one index of the batch axes write only their own piece of each output. So if the
// lanes are such an axis, a few pieces at a time can gather in the cache. Says whether they will.
bool Plan::tile(const Domain& domain, uint64_t outputs, Tensor* tensors) {
  uint32_t axes = 0;
  for (int axis = 0; axis < domain.indices.rank; ++axis) {
    if (domain.batch[axis] != 0 && domain.names[axis] >= 0) axes |= 1U << axis;
  }
  std::vector<Tiled> tiled;
  for (size_t n = 0; n < tensor_count(); ++n) {
    if (!has(outputs, n)) continue;
    Tiled& each = tiled.emplace_back(Tiled{static_cast<int>(n), tensors[n], tensors[n], {}, 0});
    for (int axis = 0; axis < domain.indices.rank; ++axis) {
      if (!has(axes, axis)) continue;
      each.along[axis] = core::axis_named(definition_->port(n), each.own, domain.names[axis]);
      if (each.along[axis] < 0) axes &= ~(1U << axis);
    }
  }
  if (!has(axes, domain.lane_axis)) return false;

  int64_t pieces = 1;
  int last = domain.lane_axis;  // of those axes in the walk
  for (int axis = 0; axis < domain.indices.rank; ++axis) {
    if (!has(axes, axis)) continue;
    pieces *= domain.indices.shape[axis];
    if (axis != domain.lane_axis) last = axis;
  }
  int64_t piece = 1;
  for (const Tiled& each : tiled) piece = max(piece, each.own.count() / pieces);
  if (piece > kMostTileElements / kMostLanes) return false;

  group_by(axes, domain.lane_axis);
  tile_axes_ = __builtin_popcount(axes);
  if (last != domain.lane_axis) tile_groups_ = ceil_div(kTileElements, piece * kMostLanes);
  for (Tiled& each : tiled) {
    Layout tile = each.own;
    for (int i = 1; i < tile_axes_; ++i) tile.shape[each.along[walk_.order[i]]] = 1;
    if (last != domain.lane_axis) tile.shape[each.along[last]] = tile_groups_;
    const int64_t span = move_innermost(tile, each.along[domain.lane_axis], kMostLanes);
    std::copy_n(tile.strides, tile.rank, each.seen.strides);
    tensors[each.position] = each.seen;
    each.offset = tile_bytes_;
    tile_bytes_ += ceil_div(span * size_of(each.own.dtype), 64) * 64;
  }
  tiled_ = std::move(tiled);
  return true;
}

void Plan::run_tiles(Task task, const void* self, int64_t first, int64_t last, void** data) const {
  const core::Buffer memory(tile_bytes_);
  char* const buffers = memory.data();
  const Context this_thread(OneopContext{});
  const int lanes = walk_.order[0], inner = walk_.order[tile_axes_ - 1];
  while (first < last) {
    Index corner = walk_.start(first * group_size_);
    const int64_t groups =
        min(min(tile_groups_, last - first), walk_.steps.shape[inner] - corner[inner]);
    corner.at[lanes] *= kMostLanes;
    for (const Tiled& each : tiled_) {
      // The kernel's coordinates are the whole tensor's, so its origin lies before the buffer.
      int64_t origin = 0;
      for (int i = 0; i < tile_axes_; ++i) {
        origin -= corner[walk_.order[i]] * each.seen.strides[each.along[walk_.order[i]]];
      }
      data[each.position] = buffers + each.offset + origin * size_of(each.own.dtype);
    }
    task(self, {walk_, first * group_size_, (first + groups) * group_size_, data});

    for (const Tiled& each : tiled_) {
      Tensor to = each.own, from = each.seen;
      from.data = buffers + each.offset;
      for (int i = 0; i < tile_axes_; ++i) {
        const int axis = walk_.order[i], own = each.along[axis];
        const int64_t most = axis == lanes ? kMostLanes : axis == inner ? groups : 1;
        to.shape[own] = from.shape[own] = min(most, each.own.shape[own] - corner[axis]);
        to.data = static_cast<char*>(to.data) + corner[axis] * to.strides[own] * size_of(to.dtype);
      }
      core::transpose(this_thread, to, from);
    }
    first += groups;
  }
}

}  // namespace oneop::detail
