// Runs an `at` kernel: a GPU thread or warp for each index, and on the CPU a loop over them.
#pragma once

#include <oneop/detail/definition.h>
#include <oneop/detail/members.h>
#include <oneop/loops.h>
#include <oneop/workspace.h>

#include <utility>

namespace oneop::detail {

template <class Parameter>
Parameter convert(const Tensor& tensor) {
  static_assert(!is_summed<Parameter>, "oneop: only at() takes a oneop::SumOut<T>");
  if constexpr (std::is_same_v<Parameter, Tensor>) {
    return tensor;
  } else {
    static_assert(
        std::is_base_of_v<Layout, Parameter>,
        "oneop: a kernel takes each tensor as oneop::In<T>, oneop::Out<T> or oneop::Tensor");
    return tensor.as<std::remove_pointer_t<decltype(Parameter::data)>>();
  }
}

// The walk over the tensor that indexes() names, or else the first output, less `inner_rank` axes.
// Bit n of `summed` is set if tensor n is a SumOut, of which each CPU task must own its part.
Walk plan_walk(const Definition& definition, const Tensor* tensors, int inner_rank,
               uint64_t summed);

// One of the kernel's arguments. std::tuple is not trivially copyable, so it cannot hold them.
template <size_t I, class Parameter>
struct Slot {
  Parameter value;

  Slot(const Context& /*context*/, const Tensor& tensor, Workspace& /*workspace*/)
      : value(convert<Parameter>(tensor)) {}
  void start(const Definition& /*definition*/, const Context& /*context*/) const {}
  void finish(const Context& /*context*/, const Tensor& /*tensor*/) const {}
};

template <size_t I, class T>
struct Slot<I, SumOut<T>> {
  using C = Compute<T>;

  struct Rounding {
    const C* from;
    T* to;

    ONEOP_FN void operator()(int64_t i) const { copy_element(to[i], T(from[i])); }
  };

  C* totals;  // laid out as the output is, which has no gaps
  SumOut<T> value;

  Slot(const Context& context, const Tensor& tensor, Workspace& workspace)
      : totals(is_half<T> ? workspace.take<C>({tensor.count()}).data
                          : static_cast<C*>(tensor.data)),
        value({tensor.as<T>(), totals}, context.on_cuda()) {}

  void start(const Definition& definition, const Context& context) const {
    definition.fill(context, {totals, value.count(), sizeof(C), 0});
  }
  void finish([[maybe_unused]] const Context& context,
              [[maybe_unused]] const Tensor& tensor) const {
    if constexpr (is_half<T>) {
      for_each(context, value.count(), 65536, Rounding{totals, static_cast<T*>(tensor.data)});
    }
  }
};

template <class Op, class Position, class Sequence, class... Parameters>
struct PerIndex;

template <class Op, class Position, size_t... I, class... Parameters>
struct PerIndex<Op, Position, std::index_sequence<I...>, Parameters...> : Slot<I, Parameters>... {
  static constexpr uint64_t kSummed = ((uint64_t{is_summed<Parameters>} << I) | ...);

  Op op;

  PerIndex(const Op& bound, const Context& context, const Tensor* tensors, Workspace& workspace)
      : Slot<I, Parameters>(context, tensors[I], workspace)..., op(bound) {}

  ONEOP_FN void operator()(const Position& position) const {
    op.at(position, Slot<I, Parameters>::value...);
  }

  // The compiler vectorises a loop whose running coordinate it knows, and loads whole vectors from
  // the tensors that it knows to have stride 1 there. Bit n of a `unit` says that tensor n has.
  static constexpr uint32_t kEvery = ((1U << I) | ...);
  static constexpr uint32_t kMain = 1U | ((uint32_t{is_writable<Parameters>} << I) | ...);

  template <int kRank, uint32_t kUnit>
  void run_dense(const Layout& domain, int64_t begin, int64_t end) const {
    vectorized([&] {
      PerIndex local = *this;  // no store can alias it
      Layout* const layouts[] = {&static_cast<Slot<I, Parameters>&>(local).value...};
      (((kUnit >> I & 1U) != 0 ? layouts[I]->strides[kRank - 1] = 1 : 0), ...);
      Index first = domain.index(begin, kRank);
      for (int64_t left = end - begin; left > 0; domain.next_row(first)) {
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
  bool try_dense(const Layout& domain, int64_t begin, int64_t end) const {
    const int rank = domain.rank;
    if (rank < 1 || rank > 4) return false;
    const auto unit = ((uint32_t{Slot<I, Parameters>::value.strides[rank - 1] == 1} << I) | ...);
    if ((unit & kUnit) != kUnit) return false;
    if (rank == 1) run_dense<1, kUnit>(domain, begin, end);
    if (rank == 2) run_dense<2, kUnit>(domain, begin, end);
    if (rank == 3) run_dense<3, kUnit>(domain, begin, end);
    if (rank == 4) run_dense<4, kUnit>(domain, begin, end);
    return true;
  }

  void run_on_cpu(const Walk& walk, int64_t begin, int64_t end) const {
    // Otherwise the kernel has loops of its own, or its calls may add to one element.
    if constexpr (std::is_same_v<Position, Index> && inner_rank<Op> == 0 && kSummed == 0) {
      if (try_dense<kEvery>(walk.domain, begin, end) || try_dense<kMain>(walk.domain, begin, end)) {
        return;
      }
    }
    walk.run<Position>(begin, end, *this);
  }

  static int64_t workspace(const Op& bound, const Context& context, const Tensor* tensors) {
    Workspace arrays(context);
    [[maybe_unused]] const PerIndex body(bound, context, tensors, arrays);
    return arrays.bytes();
  }

  static void run(const Definition& definition, const Op& bound, const Context& context,
                  const Tensor* tensors) {
    const Walk walk = plan_walk(definition, tensors, inner_rank<Op>, kSummed);
    Workspace arrays(context);
    const PerIndex body(bound, context, tensors, arrays);
    (static_cast<const Slot<I, Parameters>&>(body).start(definition, context), ...);
    visit<Position>(context, walk, body,
                    [&](int64_t begin, int64_t end) { body.run_on_cpu(walk, begin, end); });
    (static_cast<const Slot<I, Parameters>&>(body).finish(context, tensors[I]), ...);
  }
};

template <class Op, class Owner, class Position, class... Parameters>
PerIndex<Op, std::decay_t<Position>, std::index_sequence_for<Parameters...>,
         std::decay_t<Parameters>...>
index_body(void (Owner::*)(Position, Parameters...) const);

template <class Op, class T>
using IndexBody = decltype(index_body<Op>(find_at<Op, T>(0)));

template <class Op, class T>
constexpr bool has_sums() {
  if constexpr (has_at<Op, T>) {
    return IndexBody<Op, T>::kSummed != 0;
  } else {
    return false;
  }
}

}  // namespace oneop::detail
