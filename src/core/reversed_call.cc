// Finds the forward's tensors among those of a derived backward operator.
#include <oneop/detail/reverse/call.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "core.h"

namespace oneop::detail {
namespace {

// The forward's outputs, row-major and with no data.
std::vector<Tensor> describe_outputs(const Definition& forward, const OneopValue* values,
                                     const Tensor* inputs) {
  OneopShape given[ONEOP_MAX_TENSORS] = {}, found[ONEOP_MAX_TENSORS] = {};
  for (size_t n = 0; n < forward.inputs.size(); ++n) {
    given[n].dtype = static_cast<int32_t>(inputs[n].dtype);
    given[n].rank = inputs[n].rank;
    for (int axis = 0; axis < inputs[n].rank; ++axis)
      given[n].extents[axis].value = inputs[n].shape[axis];
  }
  core::infer(forward, values, given, found);
  std::vector<Tensor> outputs(forward.outputs.size());
  for (size_t n = 0; n < outputs.size(); ++n) {
    Tensor& output = outputs[n];
    output.name = forward.outputs[n].name;
    output.dtype = static_cast<DType>(found[n].dtype);
    output.rank = found[n].rank;
    int64_t step = 1;
    for (int axis = output.rank - 1; axis >= 0; step *= output.shape[axis--]) {
      output.shape[axis] = found[n].extents[axis].value;
      output.strides[axis] = step;
    }
  }
  return outputs;
}

}  // namespace

void refuse_kernel(const char* mistake, bool simulated) {
  if (!simulated) throw std::logic_error(mistake);
  std::fprintf(stderr, "oneop: %s\n", mistake);
  std::abort();
}

void Slots::grow() {
  constexpr int kMost = 1 << 20;
  core::insist(count_ < kMost, "one call has over ", kMost,
               " sums and variables. Turn the loop around them into a team's loop or a "
               "oneop::scan, or make it an axis of at()");
  Slot* const larger = new Slot[2 * count_];
  std::copy_n(all_, count_, larger);
  if (all_ != first_) delete[] all_;
  all_ = larger;
  count_ *= 2;
}

ReversedCall::ReversedCall(const Definition& backward, const OneopValue* values,
                           const Context& context, Tensor* tensors, Workspace& workspace)
    : backward_(backward), context_(context), tensors_(tensors) {
  const size_t inputs = forward().inputs.size(), first = backward.inputs.size() - inputs;
  int upstream = 0, gradient = static_cast<int>(backward.inputs.size());
  for (size_t n = 0; n < forward().tensor_count(); ++n) {
    const bool has = core::has_gradient(forward(), n);
    const bool given = has || core::is_saved(forward(), n);
    values_at_[n] = n < inputs ? static_cast<int>(first + n) : given ? upstream++ : -1;
    gradient_at_[n] = n < inputs && has ? gradient++ : -1;
  }
  if (context.on_cuda()) assigned_ = workspace.take<int64_t>({1}).data;
  if (first == forward().outputs.size()) return;

  outputs_ = describe_outputs(forward(), values, tensors + first);
  for (size_t n = inputs; n < forward().tensor_count(); ++n) {
    Tensor& output = outputs_[n - inputs];
    const Access& access = forward().derivation.accesses[n];
    if (access.tracked) continue;
    if (access.summed) {
      output.rank = ONEOP_ABSENT;
    } else {
      output.data = workspace.take<char>({output.count(), size_of(output.dtype)}).data;
    }
  }
}

Tensor ReversedCall::values(size_t n) const {
  return values_at_[n] >= 0 ? tensors_[values_at_[n]] : outputs_[n - forward().inputs.size()];
}

Tensor ReversedCall::gradient(size_t n) const {
  const int place = gradient_at_[n];
  return place >= 0 && tensors_[place].count() > 0 ? tensors_[place] : Tensor();
}

std::vector<Tensor> ReversedCall::all_values() const {
  std::vector<Tensor> all;
  all.reserve(forward().tensor_count());
  for (size_t n = 0; n < forward().tensor_count(); ++n) all.push_back(values(n));
  return all;
}

uint64_t ReversedCall::gradients() const {
  return ((uint64_t{1} << backward_.outputs.size()) - 1) << backward_.inputs.size();
}

uint64_t ReversedCall::gradients_of_tensors() const {
  uint64_t set = 0;
  for (size_t n = 0; n < forward().inputs.size(); ++n) {
    const bool any_dtype = forward().derivation.accesses[n].viewed == DType::unknown;
    if (any_dtype && gradient_at_[n] >= 0) set |= uint64_t{1} << gradient_at_[n];
  }
  return set;
}

int64_t* ReversedCall::start_counting() {
  if (context_.on_cuda()) backward_.fill(context_, {assigned_, 1, sizeof *assigned_, 0});
  return assigned_;
}

int64_t ReversedCall::most_assigned() const {
  int64_t elements = 0;
  for (size_t n = forward().inputs.size(); n < forward().tensor_count(); ++n) {
    const Access& access = forward().derivation.accesses[n];
    if (values_at_[n] >= 0 && (!access.summed || access.winners)) elements += values(n).count();
  }
  return elements;
}

void ReversedCall::expect_single_assignments() const {
  core::insist(*assigned_ <= most_assigned(),
               "the kernel assigns to an element of an output twice, so its gradient cannot be "
               "derived. Choose the value with an if or with oneop::where, and assign it once. To "
               "an element that many calls or lanes share, add through a SumOut. Give each offer "
               "to an element of a MaxOut a number of its own");
}

}  // namespace oneop::detail
