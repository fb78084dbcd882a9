// Gives a kernel's sums the memory that they are added up in, and tells its groups apart.
#include <oneop/detail/plan.h>

#include <algorithm>

#include "core.h"

namespace oneop::detail {
namespace {

using core::has;

// Each copy of a sum starts a cache line, which aligns a GPU's packs too.
int64_t pitch_of(const Tensor& sum) { return ceil_div(sum.count(), 16) * 16; }

// The most elements in all the copies of an ordered sum on a GPU, which needs many groups.
int64_t gpu_budget(int64_t pitch) { return max<int64_t>(512 * pitch, 4 << 20); }

// How many copies of `size` elements the CPU can clear and add up, at a small part of the work.
int64_t affordable_copies(int64_t size, int64_t work) {
  constexpr int64_t kGroupElements = 1024;
  const int64_t ratio = work / max<int64_t>(size, 1);
  return clamp<int64_t>(min(max(ratio / 8, min<int64_t>(ratio / 2, 8)), work / kGroupElements), 1,
                        kMostRows);
}

void expect_alike(const Tensor& extremes, const Tensor& winners) {
  bool alike = winners.rank == extremes.rank;
  for (int axis = 0; alike && axis < extremes.rank; ++axis) {
    alike = winners.shape[axis] == extremes.shape[axis] &&
            (extremes.shape[axis] <= 1 || winners.strides[axis] == extremes.strides[axis]);
  }
  core::insist(alike, winners.name, " has the winners of ", extremes.name,
               ", so give it the same shape, with the same names");
}

}  // namespace

// Two groups must never add to one element. So each sum is either cut up by the batch axes that
// tell groups apart, or copied for each group. Returns the set of those that are copied.
uint64_t Plan::divide(const Domain& domain, Sums sums, const Tensor* tensors) {
  const size_t count = tensor_count();
  sums.tensors &= ~sums.divided;
  if (context_.on_cuda() && sums.on_gpu == Sums::kAtomically) return 0;
  if (context_.on_cuda() && sums.on_gpu == Sums::kToCopies) {
    int64_t most = max<int64_t>(groups_, 1);
    for (size_t n = 0; n < count; ++n) {
      if (!has(sums.tensors, n)) continue;
      most = min(most, gpu_budget(pitch_of(tensors[n])) / pitch_of(tensors[n]));
    }
    join_groups(most);
    return sums.tensors;
  }

  // No order changes who wins, so a lone thread takes the calls as they come.
  if (!context_.on_cuda() && !context_.has_threads() && (sums.tensors & ~sums.contested()) == 0) {
    group_by(0);
    return 0;
  }

  const auto arrange = [&](uint64_t copied) {
    uint32_t outer = ~0U;
    int64_t size = 0;
    for (size_t n = 0; n < count; ++n) {
      if (has(copied, n)) {
        size += pitch_of(tensors[n]);
      } else if (has(sums.tensors, n)) {
        outer &= core::axes_that_split(domain, definition_->port(n), tensors[n]);
      }
    }
    group_by(outer);
    if (copied != 0) join_groups(affordable_copies(size, work_));
    return groups_;
  };
  if (context_.on_cuda()) {
    arrange(0);
    return 0;
  }
  uint64_t small = 0;
  for (size_t n = 0; n < count; ++n) {
    if (has(sums.tensors, n) && tensors[n].count() <= work_ / 32) small |= uint64_t{1} << n;
  }
  constexpr int64_t kEnoughGroups = 32;
  uint64_t best = 0;
  int64_t most = 0;
  for (const uint64_t copied : {uint64_t{0}, small, sums.tensors}) {
    if (most >= kEnoughGroups || arrange(copied) <= most) continue;
    best = copied;
    most = groups_;
  }
  arrange(best);
  return best;
}

void Plan::provide_totals(const Sums& sums, uint64_t copied, Tensor* tensors,
                          Workspace& workspace) {
  copies_ = copied != 0;
  contested_ = sums.contested();
  for (size_t n = 0; n < tensor_count(); ++n) {
    if (has(sums.winners, n)) expect_alike(tensors[n - 1], tensors[n]);
    if (!has(sums.tensors, n)) continue;
    Tensor& seen = tensors[n];
    const Tensor own = seen;
    const int64_t pitch = has(copied, n) ? pitch_of(own) : 0;
    seen.dtype = sums.added_as(n, own.dtype);
    if (pitch != 0 || seen.dtype != own.dtype) {
      int64_t elements = max(groups_ * pitch, own.count());
      if (pitch != 0 && context_.on_cuda()) {
        // TensorRT asks once, for its largest shapes, so this must not fall as an extent grows.
        elements = pitch * clamp<int64_t>(walk_.steps.count(), 1, gpu_budget(pitch) / pitch + 1);
        elements = min(elements, gpu_budget(pitch));
      }
      seen.data = workspace.take<char>({elements, size_of(seen.dtype)}).data;
    }
    totals_.push_back({static_cast<int>(n), own, seen, pitch});
  }
}

int64_t Plan::pitch(int n) const {
  for (const Substitute& sum : totals_) {
    if (sum.position == n) return sum.pitch;
  }
  return 0;
}

void Plan::clear_totals() const {
  for (const Substitute& sum : totals_) {
    if (sum.pitch != 0 && !context_.on_cuda()) continue;  // its group does it, in its own cache
    const int64_t elements = sum.pitch != 0 ? groups_ * sum.pitch : sum.seen.count();
    definition_->fill(context_, {sum.seen.data, elements, size_of(sum.seen.dtype), 0});
  }
}

void Plan::take_copies(int64_t group, void** data) const {
  for (const Substitute& sum : totals_) {
    const int64_t bytes = sum.pitch * size_of(sum.seen.dtype);
    char* const copy = static_cast<char*>(sum.seen.data) + group * bytes;
    std::fill_n(copy, bytes, 0);
    data[sum.position] = copy;
  }
}

void Plan::add_up_totals() const {
  for (const Substitute& sum : totals_) {
    if (sum.seen.data == sum.own.data) continue;
    const int64_t size = sum.own.count();
    const int64_t pitch = sum.pitch != 0 ? sum.pitch : size;
    void* const data = sum.seen.data;
    const DType dtype = sum.seen.dtype;
    int64_t rows = sum.pitch != 0 && !has(contested_, sum.position) ? groups_ : 1;
    while (rows > kMostRows) {  // in place, as rows of several copies each
      const int64_t left = ceil_div(rows, kMostRows);
      definition_->add_columns(
          context_, {data, data, dtype, dtype, 1, rows * pitch, left * pitch, left * pitch});
      rows = left;
    }
    definition_->add_columns(
        context_, {data, sum.own.data, dtype, sum.own.dtype, 1, rows * pitch, size, pitch});
  }
}

}  // namespace oneop::detail
