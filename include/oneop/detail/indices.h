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

  // Moves to the start of the next row.
  void next_row(Index& index) const {
    index.at[index.rank - 1] = 0;
    for (int axis = index.rank - 2; axis >= 0 && ++index.at[axis] == domain.shape[axis]; --axis) {
      index.at[axis] = 0;
    }
  }

  // Whether each tensor that has the domain's last axis may be taken to have stride 1 there.
  bool dense() const {
    const int axis = domain.rank - 1;
    const auto fits = [&](const Layout& x) { return x.rank <= axis || x.strides[axis] == 1; };
    return (fits(Slot<I, Parameters>::value) && ...);
  }

  // The compiler vectorises this, since it knows which coordinate runs, and with what stride.
  template <int kRank>
  void run_dense(int64_t begin, int64_t end) const {
    vectorized([&] {
      PerIndex local = *this;  // no store can alias it
      ((local.Slot<I, Parameters>::value.strides[kRank - 1] = 1), ...);
      Index first = domain.index(begin, kRank);
      for (int64_t left = end - begin; left > 0; next_row(first)) {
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
      }
    });
  }

  void run_on_cpu(int64_t begin, int64_t end) const {
    const int rank = domain.rank;
    if (rank > 0 && dense()) {
      if (rank == 1) return run_dense<1>(begin, end);
      if (rank == 2) return run_dense<2>(begin, end);
      if (rank == 3) return run_dense<3>(begin, end);
      if (rank == 4) return run_dense<4>(begin, end);
    }
    vectorized([&] {
      Index index = domain.index(begin, rank);
      for (int64_t flat = begin; flat < end; ++flat) {
        op.at(index, Slot<I, Parameters>::value...);
        if (rank > 0 && ++index.at[rank - 1] == domain.shape[rank - 1]) next_row(index);
      }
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
