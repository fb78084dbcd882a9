// Orders the calls of a kernel, joins them into groups, and runs those on the CPU.
#include <oneop/detail/plan.h>

#include "core.h"
#include "movers.h"

namespace oneop::detail {

using core::has;

Index Walk::start(int64_t position) const {
  Index index{{}, steps.rank};
  for (int i = steps.rank - 1; i >= 0 && position > 0; position /= steps.shape[order[i--]]) {
    index.at[order[i]] = position % steps.shape[order[i]];
  }
  return index;
}

Walk::Divided Walk::divided() const {
  Divided result{steps};
  int64_t span = 1;
  for (int i = steps.rank - 1; i >= 0; span *= steps.shape[order[i--]]) {
    result.steps.strides[order[i]] = span;
  }
  return result;
}

Plan::Plan(const Context& context, const Domain& domain)
    : context_(context),
      elements_(domain.elements),
      work_(domain.elements),
      lane_axis_(domain.lane_axis) {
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
  tensors_ = tensors;
  for (size_t n = 0; n < tensor_count(); ++n) {
    Tensor& tensor = tensors[n];
    if (has(sums.winners, n + 1) && size_of(tensor.dtype) < 8) {
      sums.tensors &= ~(uint64_t{1} << n);  // the calls meet in its winners alone
    } else if (!has(sums.tensors, n)) {
      work_ = max(work_, tensor.count());
    } else if (tensor.count() == 0) {
      sums.tensors &= ~(uint64_t{1} << n);
      tensor.dtype = widened(tensor.dtype);  // as the kernel views every sum
    }
  }
  const bool any = sums.tensors != 0;
  const uint64_t copied = any ? divide(domain, sums, tensors) : 0;
  const uint64_t tiled = any ? tile_sums(domain, sums, copied, tensors) : 0;
  if (domain.lane_name >= 0) rearrange(domain, !any, tiled, tensors, workspace);
  sums.tensors &= ~tiled;
  provide_totals(sums, copied, tensors, workspace);
}

size_t Plan::tensor_count() const {
  return definition_ == nullptr ? 0 : definition_->tensor_count();
}

// Puts the axes of `outer` first in the walk, and makes a group of each index of them.
void Plan::group_by(uint32_t outer, int outermost) {
  int placed = 0;
  groups_ = group_size_ = 1;
  const auto place = [&](int axis) {
    walk_.order[placed++] = axis;
    (has(outer, axis) ? groups_ : group_size_) *= walk_.steps.shape[axis];
  };
  if (outermost >= 0) place(outermost);
  for (const bool first : {true, false}) {
    for (int axis = 0; axis < walk_.steps.rank; ++axis) {
      if (has(outer, axis) == first && axis != outermost) place(axis);
    }
  }
  if (group_size_ == 0) {
    groups_ = 0;
    group_size_ = 1;
  }
  outer_axes_ = __builtin_popcount(outer & ((1U << walk_.steps.rank) - 1));
  cell_size_ = group_size_;
}

void Plan::join_groups(int64_t most) {
  const int64_t joined = max<int64_t>(ceil_div(groups_, most), 1);
  group_size_ *= joined;
  groups_ = ceil_div(groups_, joined);
}

void* Plan::add_scratch(int64_t bytes, Workspace& workspace) {
  if (context_.on_cuda()) return workspace.take<char>({walk_.steps.count(), bytes}).data;
  scratch_.push_back(buffer_bytes_);
  buffer_bytes_ += ceil_div(bytes, 64) * 64;
  return nullptr;
}

void Plan::start() const {
  for (const Substitute& each : rearranged_) {
    const bool input = each.position < static_cast<int>(definition_->inputs.size());
    if (input || has(definition_->initialised_tensors(), each.position)) {
      core::transpose(context_, each.seen, each.own);
    }
  }
  clear_totals();
}

void Plan::run_on_cpu(Task task, const void* self) const {
  core::share_by_cost(context_, {groups_, elements_, work_},
                      [&](int64_t first, int64_t last) { run_groups(task, self, first, last); });
}

void Plan::run_groups(Task task, const void* self, int64_t first, int64_t last) const {
  void* data[Stretch::kScratch + ONEOP_MAX_TENSORS];
  for (size_t n = 0; n < tensor_count(); ++n) data[n] = tensors_[n].data;
  const Buffer buffers(buffer_bytes_);
  for (size_t k = 0; k < scratch_.size(); ++k) {
    data[Stretch::kScratch + k] = buffers.data() + scratch_[k];
  }
  const int64_t together = copies_ ? 1 : last - first;
  for (int64_t group = first; group < last; group += together) {
    if (copies_) take_copies(group, data);
    const int64_t end = min((group + together) * group_size_, walk_.steps.count());
    if (tiled_.empty()) {
      task(self, {walk_, group * group_size_, end, data});
    } else {
      run_tiles(task, self, group * group_size_, end, data, buffers.data());
    }
  }
}

void Plan::finish() const {
  add_up_totals();
  for (const Substitute& each : rearranged_) {
    const bool input = each.position < static_cast<int>(definition_->inputs.size());
    if (!input) core::transpose(context_, each.own, each.seen);
  }
}

}  // namespace oneop::detail
