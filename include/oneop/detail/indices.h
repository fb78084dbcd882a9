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

  // The compiler vectorises a loop whose running coordinate it knows, and loads whole vectors from
  // the tensors that it knows to have stride 1 there. Bit n of a `unit` says that tensor n has.
  static constexpr uint32_t kEvery = ((1U << I) | ...);
  static constexpr uint32_t kMain = 1U | ((uint32_t{is_writable<Parameters>} << I) | ...);

  template <int kRank, uint32_t kUnit>
  void run_dense(int64_t begin, int64_t end) const {
    vectorized([&] {
      PerIndex local = *this;  // no store can alias it
      Layout* const layouts[] = {&static_cast<Slot<I, Parameters>&>(local).value...};
      (((kUnit >> I & 1U) != 0 ? layouts[I]->strides[kRank - 1] = 1 : 0), ...);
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
          local.op.at(index, static_cast<const Slot<I, Parameters>&>(local).value...);
        }
        left -= stop - start;
      }
    });
  }

  template <uint32_t kUnit>
  bool try_dense(int64_t begin, int64_t end) const {
    const int rank = domain.rank;
    if (rank < 1 || rank > 4) return false;
    const auto unit = ((uint32_t{Slot<I, Parameters>::value.strides[rank - 1] == 1} << I) | ...);
    if ((unit & kUnit) != kUnit) return false;
    if (rank == 1) run_dense<1, kUnit>(begin, end);
    if (rank == 2) run_dense<2, kUnit>(begin, end);
    if (rank == 3) run_dense<3, kUnit>(begin, end);
    if (rank == 4) run_dense<4, kUnit>(begin, end);
    return true;
  }

  void run_on_cpu(int64_t begin, int64_t end) const {
    if (try_dense<kEvery>(begin, end) || try_dense<kMain>(begin, end)) return;
    const int rank = domain.rank;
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
