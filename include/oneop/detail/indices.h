// Runs an `at` kernel: a GPU thread for each index, and on the CPU a loop along the last axis.
#pragma once

#include <oneop/detail/members.h>
#include <oneop/loops.h>

#include <utility>

namespace oneop::detail {

template <class Parameter>
Parameter convert(const Tensor& tensor) {
  if constexpr (std::is_same_v<Parameter, Tensor>) {
    return tensor;
  } else {
    static_assert(
        std::is_base_of_v<Layout, Parameter>,
        "oneop: a kernel takes each tensor as oneop::In<T>, oneop::Out<T> or oneop::Tensor");
    return tensor.as<std::remove_pointer_t<decltype(Parameter::data)>>();
  }
}

// std::tuple is not trivially copyable, so it cannot be a kernel's argument.
template <size_t I, class Parameter>
struct Slot {
  Parameter value;
};

template <class Op, class Sequence, class... Parameters>
struct PerIndex;

template <class Op, size_t... I, class... Parameters>
struct PerIndex<Op, std::index_sequence<I...>, Parameters...> : Slot<I, Parameters>... {
  Op op;
  Layout domain;

  PerIndex(const Op& bound, const Tensor* tensors, const Layout& indices)
      : Slot<I, Parameters>{convert<Parameters>(tensors[I])}..., op(bound), domain(indices) {}

  ONEOP_FN void operator()(int64_t flat) const {
    op.at(domain.index(flat, domain.rank), Slot<I, Parameters>::value...);
  }

  // Only when it knows the rank can the compiler tell which coordinate runs. It then makes a copy
  // of the loop for tensors whose last stride is 1.
  template <int kRank>
  void run_rows(int64_t begin, int64_t end) const {
    vectorized([&] {
      const PerIndex local = *this;  // no store can alias it
      Index first = domain.index(begin, kRank);
      for (int64_t left = end - begin; left > 0;) {
        const int64_t start = first.at[kRank - 1];
        const int64_t stop = min(start + left, domain.shape[kRank - 1]);
        ONEOP_INDEPENDENT
        for (int64_t column = start; column < stop; ++column) {  // oneop bench watches this loop
          Index index{{}, kRank};
          ONEOP_UNROLL
          for (int axis = 0; axis < kRank; ++axis) {
            index.at[axis] = axis == kRank - 1 ? column : first.at[axis];
          }
          local.op.at(index, local.Slot<I, Parameters>::value...);
        }
        left -= stop - start;
        first.at[kRank - 1] = 0;
        for (int axis = kRank - 2; axis >= 0 && ++first.at[axis] == domain.shape[axis]; --axis) {
          first.at[axis] = 0;
        }
      }
    });
  }

  void run_on_cpu(int64_t begin, int64_t end) const {
    if (domain.rank == 1) return run_rows<1>(begin, end);
    if (domain.rank == 2) return run_rows<2>(begin, end);
    if (domain.rank == 3) return run_rows<3>(begin, end);
    if (domain.rank == 4) return run_rows<4>(begin, end);
    vectorized([&] {
      for (int64_t flat = begin; flat < end; ++flat) (*this)(flat);
    });
  }
};

template <class Op, class Owner, class Position, class... Parameters>
void run_per_index(const Op& op, void (Owner::*)(Position, Parameters...) const,
                   const Context& context, const Tensor* tensors, const Tensor& output) {
  if (output.rank < inner_rank<Op>) throw std::logic_error("kInnerRank exceeds the output's rank");
  Layout domain = output;
  domain.rank -= inner_rank<Op>;
  const int64_t count = domain.count();
  if (count == 0) return;
  using Body = PerIndex<Op, std::index_sequence_for<Parameters...>, std::decay_t<Parameters>...>;
  const Body body(op, tensors, domain);
  if constexpr (inner_rank<Op> > 0) {  // the kernel has loops of its own
    for_each(context, count, ceil_div(8192, max<int64_t>(output.count() / count, 1)), body);
  } else {
#if ONEOP_CUDA_KERNELS
    if (context.on_cuda()) return cuda::for_each(context, count, body);
#endif
    expect_cpu(context);
    context.parallel_for(count, 8192,
                         [&](int64_t begin, int64_t end) { body.run_on_cpu(begin, end); });
  }
}

}  // namespace oneop::detail
