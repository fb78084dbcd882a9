// Sums the shares of the gradient of an input that element() broadcasts.
#include <oneop/detail/elements.h>

#include <algorithm>
#include <numeric>

namespace oneop::detail {
namespace {

constexpr int64_t kLeastWidth = 64;  // of a pass, so that neighbours read neighbouring memory

// A dense layout of `shape`, whose axes lie in memory as those of `like` do where it has them.
Layout ordered_like(const Layout& shape, Layout like) {
  like.expand(shape);
  // The axes that `like` has keep their places among the others, and swap those among themselves.
  int places[ONEOP_MAX_RANK];
  int own[ONEOP_MAX_RANK];
  int order[ONEOP_MAX_RANK];
  int count = 0;
  std::iota(order, order + shape.rank, 0);
  for (int axis = 0; axis < shape.rank; ++axis) {
    if (like.strides[axis] != 0 && shape.shape[axis] > 1) {
      places[count] = own[count] = axis;
      ++count;
    }
  }
  std::stable_sort(own, own + count,
                   [&](int a, int b) { return like.strides[a] > like.strides[b]; });
  for (int i = 0; i < count; ++i) order[places[i]] = own[i];
  Layout dense = shape;
  int64_t step = 1;
  for (int i = shape.rank - 1; i >= 0; step *= max<int64_t>(shape.shape[order[i--]], 1)) {
    dense.strides[order[i]] = step;
  }
  return dense;
}

}  // namespace

BroadcastGradients::BroadcastGradients(const Context& context, const Tensor* tensors, int outputs,
                                       int inputs)
    : workspace_(context), targets_(tensors + outputs + inputs, tensors + outputs + 2 * inputs) {
  const Tensor& upstream = tensors[0];
  for (Tensor& target : targets_) {
    const Tensor gradient = target;
    if (gradient.count() == 0 || !is_floating(gradient.dtype)) {
      target = Tensor();
    } else if (gradient.count() == upstream.count()) {
      target.expand(upstream);
    } else {
      static_cast<Layout&>(target) = ordered_like(upstream, gradient);
      target.data = reserve(upstream.count(), target.dtype);
      plan_sums(target, gradient);
    }
  }
}

void* BroadcastGradients::reserve(int64_t count, DType dtype) {
  return workspace_.take<char>({count, size_of(dtype)}).data;
}

void BroadcastGradients::plan_sums(const Tensor& shares, const Tensor& gradient) {
  if (shares.count() == 0) {
    sums_.push_back({shares.data, gradient.data, shares.dtype, gradient.dtype, 1, 0,
                     gradient.count(), gradient.count()});
    return;
  }
  Layout merged[] = {shares, gradient};
  merge_axes(merged, 2);
  void* from = shares.data;
  DType from_type = shares.dtype;
  int64_t count = shares.count();
  int64_t inner = 1;
  for (int axis = merged[0].rank - 1; axis >= 0; --axis) {
    int64_t rows = merged[0].shape[axis];
    if (merged[1].strides[axis] != 0) {
      inner *= rows;
      continue;
    }
    const int64_t outer = count / (rows * inner);
    while (rows > 1) {
      const int64_t left =
          rows <= kMostRows ? 1 : max(ceil_div(rows, kMostRows), kLeastWidth / inner);
      count = outer * left * inner;
      const bool last = count == gradient.count();
      const DType to_type = last ? gradient.dtype : widened(from_type);
      void* to = last ? gradient.data : reserve(count, to_type);
      sums_.push_back(
          {from, to, from_type, to_type, outer, rows * inner, left * inner, left * inner});
      from = to;
      from_type = to_type;
      rows = left;
    }
  }
}

}  // namespace oneop::detail
