// Adds up partial sums: the groups' copies of a sum, or the shares of a broadcast input's gradient.
#pragma once

#include <oneop/cuda.h>
#include <oneop/view.h>

namespace oneop::detail {

// One pass. It adds up the rows of each of `outer` matrices, whose last row may be short. Both
// devices add in the same order.
struct ColumnSums {
  void* from;
  void* to;
  DType from_type, to_type;
  int64_t outer;
  int64_t span;   // the elements of one matrix
  int64_t width;  // the columns that are wanted
  int64_t pitch;  // from one row to the next

  template <class C>
  ONEOP_FN void add_up(int64_t i) const {
    C total = 0;
    for (int64_t at = i % width; at < span; at += pitch) {
      total += load<C>(from, from_type, i / width * span + at);
    }
    store(to, to_type, i, total);
  }

  ONEOP_FN void operator()(int64_t i) const {
    if (!is_floating(from_type)) return add_up<int64_t>(i);
    from_type == DType::float64 ? add_up<double>(i) : add_up<float>(i);
  }
};

// The rows that one pass adds up at most, which keeps a long sum accurate.
constexpr int64_t kMostRows = 64;

void add_columns_on_cpu(const Context& context, const ColumnSums& sums);

// `Owner` keeps apart the copies that different compilers make.
template <class Owner>
void add_columns(const Context& context, const ColumnSums& sums) {
#if ONEOP_CUDA_KERNELS
  if (context.on_cuda()) return cuda::for_each(context, sums.outer * sums.width, sums);
#endif
  add_columns_on_cpu(context, sums);
}

}  // namespace oneop::detail
