// Lets a CPU task hold a piece of an output in its cache, and write it out when it is complete.
//
// The calls at one index of the walk's outer axes, which are a cell, keep to their own piece of
// each such tensor. A tile is the pieces of a few cells. It has the lanes innermost, and for a sum
// it has the type that is added up.
#include <oneop/detail/plan.h>

#include <algorithm>

#include "core.h"
#include "movers.h"

namespace oneop::detail {
namespace {

using core::has;

constexpr int64_t kTileElements = 4096;
constexpr int64_t kMostInOutputTile = 1 << 16, kMostInSumTile = 1 << 20;

// The set of the domain's axes whose names the tensor has.
uint32_t named_axes(const Domain& domain, const Port& port, const Tensor& tensor) {
  uint32_t axes = 0;
  for (int axis = 0; axis < domain.indices.rank; ++axis) {
    const int name = domain.names[axis];
    if (name >= 0 && core::axis_named(port, tensor, name) >= 0) axes |= 1U << axis;
  }
  return axes;
}

// The tensor's elements in one cell of these axes.
int64_t piece_of(const Domain& domain, uint32_t axes, const Tensor& tensor) {
  int64_t piece = tensor.count();
  for (int axis = 0; axis < domain.indices.rank; ++axis) {
    if (!has(axes, axis)) continue;
    piece /= max<int64_t>(domain.indices.shape[axis], 1);
    if (axis == domain.lane_axis) piece *= kMostLanes;
  }
  return piece;
}

}  // namespace

// For outputs whose lanes lie apart, if the lanes are a batch axis. Says whether they are tiled.
bool Plan::tile_outputs(const Domain& domain, uint64_t outputs, Tensor* tensors) {
  uint32_t axes = 0;
  for (int axis = 0; axis < domain.indices.rank; ++axis) {
    if (domain.batch[axis] != 0) axes |= 1U << axis;
  }
  for (size_t n = 0; n < tensor_count(); ++n) {
    if (has(outputs, n)) axes &= named_axes(domain, definition_->port(n), tensors[n]);
  }
  if (domain.lane_axis < 0 || !has(axes, domain.lane_axis)) return false;
  for (size_t n = 0; n < tensor_count(); ++n) {
    if (has(outputs, n) && piece_of(domain, axes, tensors[n]) > kMostInOutputTile) return false;
  }
  group_by(axes, domain.lane_axis);
  add_tiles(domain, outputs, {}, tensors);
  return true;
}

// For sums that the groups divide among them. Returns the set of those that are tiled, which need
// neither clearing nor a wider copy of the whole.
uint64_t Plan::tile_sums(const Domain& domain, Sums sums, uint64_t copied, Tensor* tensors) {
  sums.tensors &= ~(copied | sums.contested());
  if (context_.on_cuda() || outer_axes_ == 0 || walk_.steps.count() == 0) return 0;
  uint32_t axes = 0;
  for (int i = 0; i < outer_axes_; ++i) axes |= 1U << walk_.order[i];
  uint64_t chosen = 0;
  for (size_t n = 0; n < tensor_count(); ++n) {
    if (!has(sums.tensors, n) || tensors[n].count() <= kTileElements) continue;
    if ((axes & ~named_axes(domain, definition_->port(n), tensors[n])) != 0) continue;
    if (piece_of(domain, axes, tensors[n]) <= kMostInSumTile) chosen |= uint64_t{1} << n;
  }
  if (chosen != 0) add_tiles(domain, chosen, sums, tensors);
  return chosen;
}

void Plan::add_tiles(const Domain& domain, uint64_t chosen, const Sums& sums, Tensor* tensors) {
  uint32_t axes = 0;
  for (int i = 0; i < outer_axes_; ++i) axes |= 1U << walk_.order[i];
  int64_t piece = 1;
  for (size_t n = 0; n < tensor_count(); ++n) {
    if (has(chosen, n)) piece = max(piece, piece_of(domain, axes, tensors[n]));
  }
  const int last = walk_.order[outer_axes_ - 1];
  tile_cells_ = min(ceil_div(kTileElements, piece), walk_.steps.shape[last]);

  for (size_t n = 0; n < tensor_count(); ++n) {
    if (!has(chosen, n)) continue;
    const Port& port = definition_->port(n);
    const bool summed = has(sums.tensors, n);
    Tiled each{static_cast<int>(n), tensors[n], tensors[n], {}, summed, 0, buffer_bytes_};
    Layout tile = each.own;
    for (int i = 0; i < outer_axes_; ++i) {
      const int axis = walk_.order[i];
      each.along[axis] = core::axis_named(port, each.own, domain.names[axis]);
      const int64_t cells = axis == last ? tile_cells_ : 1;
      tile.shape[each.along[axis]] = axis == lane_axis_ ? cells * kMostLanes : cells;
    }
    const int named =
        domain.lane_name < 0 ? -1 : core::axis_named(port, each.own, domain.lane_name);
    const int lanes = named >= 0 ? named : tile.rank - 1;
    each.span = ceil_div(core::move_innermost(tile, lanes, tile.shape[lanes]), 16) * 16;
    std::copy_n(tile.strides, tile.rank, each.seen.strides);
    if (summed) each.seen.dtype = sums.added_as(n, each.own.dtype);
    // Sums that are to be converted have room for that after them.
    const int64_t rounded = each.seen.dtype != each.own.dtype ? size_of(each.own.dtype) : 0;
    buffer_bytes_ += ceil_div(each.span * (size_of(each.seen.dtype) + rounded), 64) * 64;
    tensors[n] = each.seen;
    tiled_.push_back(each);
  }
}

void Plan::run_tiles(Task task, const void* self, int64_t begin, int64_t end, void** data,
                     char* buffers) const {
  const int last = walk_.order[outer_axes_ - 1];
  while (begin < end) {
    Index corner = walk_.start(begin);
    const int64_t cells =
        min(min(tile_cells_, (end - begin) / cell_size_), walk_.steps.shape[last] - corner[last]);
    if (lane_axis_ >= 0) corner.at[lane_axis_] *= kMostLanes;
    for (const Tiled& each : tiled_) {
      const int64_t size = size_of(each.seen.dtype);
      if (each.summed) std::fill_n(buffers + each.offset, each.span * size, 0);
      // The kernel's coordinates are the whole tensor's, so its origin lies before the buffer.
      int64_t origin = 0;
      for (int i = 0; i < outer_axes_; ++i) {
        origin -= corner[walk_.order[i]] * each.seen.strides[each.along[walk_.order[i]]];
      }
      data[each.position] = buffers + each.offset + origin * size;
    }
    task(self, {walk_, begin, begin + cells * cell_size_, data});
    for (const Tiled& each : tiled_) write_tile(each, corner, cells, buffers);
    begin += cells * cell_size_;
  }
}

void Plan::write_tile(const Tiled& each, const Index& corner, int64_t cells, char* buffers) const {
  Tensor to = each.own, from = each.seen;
  from.data = buffers + each.offset;
  if (from.dtype != to.dtype) {
    char* const rounded = buffers + each.offset + each.span * size_of(from.dtype);
    core::storer(to.dtype, from.dtype)(rounded, 1, from.data, each.span);
    from.data = rounded;
    from.dtype = to.dtype;
  }
  for (int i = 0; i < outer_axes_; ++i) {
    const int axis = walk_.order[i], own = each.along[axis];
    const int64_t most = (i == outer_axes_ - 1 ? cells : 1) * (axis == lane_axis_ ? kMostLanes : 1);
    to.shape[own] = from.shape[own] = min(most, each.own.shape[own] - corner[axis]);
    to.data = static_cast<char*>(to.data) + corner[axis] * to.strides[own] * size_of(to.dtype);
  }
  core::transpose(Context(OneopContext{}), to, from);
}

}  // namespace oneop::detail
