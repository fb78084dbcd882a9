// Plans a call of the driver: the order of its indices, its groups, and its substitute tensors.
#include <oneop/detail/plan.h>

#include <algorithm>
#include <numeric>

#include "core.h"
#include "movers.h"

namespace oneop::detail {
namespace {

bool has(uint64_t set, size_t n) { return (set >> n & 1U) != 0; }

size_t tensor_count(const Definition& definition) {
  return definition.inputs.size() + definition.outputs.size();
}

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

Index Walk::start(int64_t position) const {
  Index index{{}, steps.rank};
  for (int i = steps.rank - 1; i >= 0 && position > 0; position /= steps.shape[order[i--]]) {
    index.at[order[i]] = position % steps.shape[order[i]];
  }
  return index;
}

Plan::Plan(const Context& context, const Domain& domain)
    : context_(context), elements_(domain.elements), work_(domain.elements) {
  walk_.steps = domain.indices;
  if (domain.lane_axis >= 0) {
    int64_t& extent = walk_.steps.shape[domain.lane_axis];
    extent = ceil_div(extent, kMostLanes);
  }
  group_by(~0U);
}

Plan::Plan(const Definition& definition, const Context& context, const Domain& domain, Sums sums,
           Tensor* tensors, Workspace& workspace)
    : Plan(context, domain) {
  definition_ = &definition;
  for (size_t n = 0; n < tensor_count(definition); ++n) {
    if (!has(sums.tensors, n)) work_ = max(work_, tensors[n].count());
    if (tensors[n].count() == 0) sums.tensors &= ~(uint64_t{1} << n);
  }
  if (domain.lane_name >= 0) rearrange(domain, sums.tensors, tensors, workspace);
  if (sums.tensors != 0) provide_totals(sums, divide(domain, sums, tensors), tensors, workspace);
}

// Puts the axes of `outer` first in the walk, and makes a group of each index of them.
void Plan::group_by(uint32_t outer) {
  int placed = 0;
  groups_ = group_size_ = 1;
  for (const bool first : {true, false}) {
    for (int axis = 0; axis < walk_.steps.rank; ++axis) {
      if (has(outer, axis) != first) continue;
      walk_.order[placed++] = axis;
      (first ? groups_ : group_size_) *= walk_.steps.shape[axis];
    }
  }
  if (group_size_ == 0) groups_ = 0, group_size_ = 1;
}

void Plan::join_groups(int64_t most) {
  const int64_t joined = max<int64_t>(ceil_div(groups_, most), 1);
  group_size_ *= joined;
  groups_ = ceil_div(groups_, joined);
}

// Two groups must never add to one element. So each sum is either cut up by the batch axes that
// tell groups apart, or copied for each group. Returns the set of those that are copied.
uint64_t Plan::divide(const Domain& domain, Sums sums, const Tensor* tensors) {
  const size_t count = tensor_count(*definition_);
  if (context_.on_cuda()) {
    if (!sums.ordered) return 0;
    int64_t most = max<int64_t>(groups_, 1);
    for (size_t n = 0; n < count; ++n) {
      if (!has(sums.tensors, n)) continue;
      most = min(most, gpu_budget(pitch_of(tensors[n])) / pitch_of(tensors[n]));
    }
    join_groups(most);
    return sums.tensors;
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

void Plan::provide_totals(Sums sums, uint64_t copied, Tensor* tensors, Workspace& workspace) {
  copies_ = copied != 0;
  for (size_t n = 0; n < tensor_count(*definition_); ++n) {
    if (!has(sums.tensors, n)) continue;
    Tensor& seen = tensors[n];
    const Tensor own = seen;
    const int64_t pitch = has(copied, n) ? pitch_of(own) : 0;
    seen.dtype = widened(own.dtype);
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

// A GPU's threads can run in any order, so they follow the largest tensor's. The CPU gets a copy of
// a tensor whose lanes lie apart, if the kernel is likely to touch much of it.
void Plan::rearrange(const Domain& domain, uint64_t sums, Tensor* tensors, Workspace& workspace) {
  constexpr int64_t kMostElementsPerIndex = 16;
  constexpr int64_t kFarBytes = 1024;  // nearer writes do not evict each other from the cache
  constexpr int64_t kCacheBytes = 1 << 19;
  int64_t largest = 0;
  for (size_t n = 0; n < tensor_count(*definition_); ++n) {
    const Port& port = definition_->port(n);
    Tensor& seen = tensors[n];
    const int axis = core::axis_named(port, seen, domain.lane_name);
    if (axis < 0 || seen.count() == 0 || seen.shape[axis] == 1) continue;
    if (seen.count() > largest) {
      largest = seen.count();
      lanes_innermost_ = seen.strides[axis] == 1;
    }
    const bool input = n < definition_->inputs.size();
    const bool plain_output = !input && !has(sums, n);
    if (context_.on_cuda() || seen.strides[axis] == 1 ||
        (port.flags & (ONEOP_MUTATED | ONEOP_CONTIGUOUS | ONEOP_SHAPE_ONLY)) != 0 ||
        seen.count() / kMostElementsPerIndex > domain.indices.count() ||
        (plain_output && seen.strides[axis] * size_of(seen.dtype) < kFarBytes)) {
      continue;
    }
    const Tensor own = seen;
    const int64_t extent = own.shape[axis];
    const int64_t span = move_innermost(seen, axis, input ? padded_line(extent) : extent);
    seen.data = workspace.take<char>({span, size_of(own.dtype)}).data;
    rearranged_.push_back({static_cast<int>(n), own, seen, 0});
    // One block of lanes at a time needs only its own part of the copy to be in the cache. The
    // order of a sum must not depend on strides.
    if (input && sums == 0 && span * size_of(own.dtype) > kCacheBytes) {
      std::iota(walk_.order, walk_.order + walk_.steps.rank, 0);
      std::rotate(walk_.order, walk_.order + domain.lane_axis, walk_.order + domain.lane_axis + 1);
    }
  }
}

int64_t Plan::pitch(int n) const {
  for (const Substitute& sum : totals_) {
    if (sum.position == n) return sum.pitch;
  }
  return 0;
}

void Plan::start() const {
  for (const Substitute& each : rearranged_) {
    const bool input = each.position < static_cast<int>(definition_->inputs.size());
    if (input || has(definition_->initialised_tensors(), each.position)) {
      core::transpose(context_, each.seen, each.own);
    }
  }
  for (const Substitute& sum : totals_) {
    if (sum.pitch != 0 && !context_.on_cuda()) continue;  // its group does it, in its own cache
    const int64_t elements = sum.pitch != 0 ? groups_ * sum.pitch : sum.seen.count();
    definition_->fill(context_, {sum.seen.data, elements, size_of(sum.seen.dtype), 0});
  }
}

void Plan::run_on_cpu(Task task, const void* self) const {
  const int64_t positions = walk_.steps.count();
  const auto run = [&](int64_t first, int64_t last, int64_t copy) {
    task(self, first * group_size_, min(last * group_size_, positions), copy);
  };
  core::share_by_cost(context_, {groups_, elements_, work_}, [&](int64_t first, int64_t last) {
    if (!copies_) return run(first, last, 0);
    for (int64_t group = first; group < last; ++group) {
      for (const Substitute& sum : totals_) {
        const int64_t bytes = sum.pitch * size_of(sum.seen.dtype);
        std::fill_n(static_cast<char*>(sum.seen.data) + group * bytes, bytes, 0);
      }
      run(group, group + 1, group);
    }
  });
}

void Plan::finish() const {
  for (const Substitute& sum : totals_) {
    if (sum.seen.data == sum.own.data) continue;
    const int64_t size = sum.own.count();
    const int64_t pitch = sum.pitch != 0 ? sum.pitch : size;
    void* const data = sum.seen.data;
    const DType dtype = sum.seen.dtype;
    int64_t rows = sum.pitch != 0 ? groups_ : 1;
    while (rows > kMostRows) {  // in place, as rows of several copies each
      const int64_t left = ceil_div(rows, kMostRows);
      definition_->add_columns(
          context_, {data, data, dtype, dtype, 1, rows * pitch, left * pitch, left * pitch});
      rows = left;
    }
    definition_->add_columns(
        context_, {data, sum.own.data, dtype, sum.own.dtype, 1, rows * pitch, size, pitch});
  }
  for (const Substitute& each : rearranged_) {
    const bool input = each.position < static_cast<int>(definition_->inputs.size());
    if (!input) core::transpose(context_, each.own, each.seen);
  }
}

}  // namespace oneop::detail
