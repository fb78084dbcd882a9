// Runs an `at` kernel, in each of its spellings: with an Index, with Lanes, or with coordinates.
#pragma once

#include <oneop/detail/driver.h>
#include <oneop/detail/members.h>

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

// One of the kernel's arguments. std::tuple is not trivially copyable, so it cannot hold them.
template <size_t I, class Parameter>
struct Argument {
  Parameter view;

  explicit Argument(const Tensor& tensor) : view(convert<Parameter>(tensor)) {}
  ONEOP_FN const Parameter& argument(const Caller& /*caller*/) const { return view; }
};

template <size_t I, class T>
struct Argument<I, SumOut<T>> {
  View<Compute<T>> view;

  explicit Argument(const Tensor& totals) : view(totals.as<Compute<T>>()) {}
  ONEOP_FN SumOut<T> argument(const Caller& caller) const { return {view, caller}; }
};

// The operator with its tensors, ready to be called at any position.
template <class Op, class T, class Sequence, class... Parameters>
struct Bound;

template <class Op, class T, size_t... I, class... Parameters>
struct Bound<Op, T, std::index_sequence<I...>, Parameters...> : Argument<I, Parameters>... {
  static constexpr uint64_t kSummed = ((uint64_t{is_summed<Parameters>} << I) | ...);
  // Two sets of tensors, as bits: all of them, and the first input with the outputs.
  static constexpr uint32_t kEvery = ((1U << I) | ...);
  static constexpr uint32_t kMain = 1U | ((uint32_t{is_writable<Parameters>} << I) | ...);

  Op op;

  Bound(const Op& bound, const Tensor* tensors)
      : Argument<I, Parameters>(tensors[I])..., op(bound) {}

  // A copy for one stretch. No store can alias it, so its members stay in registers.
  ONEOP_INLINE Bound for_stretch(const Stretch& stretch) const {
    Bound local = *this;
    const auto move = [](auto*& data, void* to) {
      data = static_cast<std::decay_t<decltype(data)>>(to);
    };
    (move(static_cast<Argument<I, Parameters>&>(local).view.data, stretch.data[I]), ...);
    return local;
  }

  template <class... Lane, class... Position>
  ONEOP_FN void call(const Caller& caller, const Position&... position) const {
    if constexpr (sizeof...(Lane) == 0 && !has_at_of_one<Op, T>) {
      op.at(position..., Argument<I, Parameters>::argument(caller)...);
    } else {
      op.template at<T, Lane...>(position..., Argument<I, Parameters>::argument(caller)...);
    }
  }

  // The set of tensors whose stride is 1 on this axis.
  uint32_t dense_along(int axis) const {
    return ((uint32_t{Argument<I, Parameters>::view.strides[axis] == 1} << I) | ...);
  }
  // Tells the compiler as much.
  void assume_dense(uint32_t tensors, int axis) {
    (((tensors >> I & 1U) != 0 ? Argument<I, Parameters>::view.strides[axis] = 1 : 0), ...);
  }
};

// at(const Index&, ...), which the compiler vectorises along the last axis if it can.
template <class Kernel, bool kMayVectorise>
struct PerIndex {
  static constexpr int kThreads = 1;
  static constexpr bool kHasLoops = false;

  Kernel kernel;
  Layout domain;

  ONEOP_FN void on_gpu(int64_t number, const Crew& /*crew*/) const {
    kernel.call(Caller{true}, domain.index(number, domain.rank));
  }

  void on_cpu(const Stretch& stretch) const {
    if constexpr (kMayVectorise) {
      if (try_dense<Kernel::kEvery>(stretch)) return;
      if (try_dense<Kernel::kMain>(stretch)) return;
    }
    vectorized([&] {
      const Kernel local = kernel.for_stretch(stretch);
      stretch.for_each([&](const Index& i) { local.call(Caller{false}, i); });
    });
  }

 private:
  template <uint32_t kUnit>
  bool try_dense(const Stretch& stretch) const {
    const int rank = domain.rank;
    if (rank < 1 || rank > 4 || (kernel.dense_along(rank - 1) & kUnit) != kUnit) return false;
    if (rank == 1) run_dense<1, kUnit>(stretch);
    if (rank == 2) run_dense<2, kUnit>(stretch);
    if (rank == 3) run_dense<3, kUnit>(stretch);
    if (rank == 4) run_dense<4, kUnit>(stretch);
    return true;
  }

  // The compiler vectorises a loop whose running coordinate it knows, and loads whole vectors from
  // the tensors that it knows to have stride 1 there.
  template <int kRank, uint32_t kUnit>
  void run_dense(const Stretch& stretch) const {
    vectorized([&] {
      Kernel local = kernel.for_stretch(stretch);
      local.assume_dense(kUnit, kRank - 1);
      // With no sums and no lanes the walk is row-major, and short rows gain from knowing that.
      Index first = domain.index(stretch.begin, kRank);
      for (int64_t left = stretch.end - stretch.begin; left > 0; domain.next_row(first)) {
        const int64_t start = first.at[kRank - 1];
        const int64_t stop = min(start + left, domain.shape[kRank - 1]);
        left -= stop - start;
        ONEOP_INDEPENDENT
        for (int64_t column = start; column < stop; ++column) {  // oneop bench watches this loop
          Index index{{}, kRank};
          ONEOP_UNROLL
          for (int axis = 0; axis < kRank; ++axis) {
            index.at[axis] = axis == kRank - 1 ? column : first.at[axis];
          }
          local.call(Caller{false}, index);
        }
      }
    });
  }
};

// at(const Lanes&, ...), as a function for PerLanes.
template <class Kernel>
struct WithLanes {
  Kernel kernel;

  ONEOP_INLINE WithLanes for_stretch(const Stretch& stretch) const {
    return {kernel.for_stretch(stretch)};
  }
  ONEOP_FN void operator()(const Lanes& lanes, bool on_gpu) const {
    kernel.call(Caller{on_gpu}, lanes);
  }
};

// Calls fn(index, live) for each call of a stretch. On the lanes' axis, `index` has the first's.
// `fn` is copied, since GCC keeps in memory what it reaches through several references.
template <class Target, int kLaneAxis, size_t... kAxis, class Fn>
ONEOP_INLINE void for_each_call(const Stretch& stretch, [[maybe_unused]] const Layout& domain,
                                Fn fn) {
  constexpr int kRank = sizeof...(kAxis);
  stretch.for_runs([&, fn]([[maybe_unused]] const Index& start, int64_t count) {
    for (Index block{{start.at[kAxis]...}, kRank}; count > 0;
         --count, ++block.at[max(kRank - 1, 0)]) {
      Index step = block;
      if constexpr (kLaneAxis >= 0) {
        int64_t& first = step.at[kLaneAxis] *= kMostLanes;
        const int64_t end = min(first + kMostLanes, domain.shape[kLaneAxis]);
        do {
          fn(step, static_cast<int>(min<int64_t>(end - first, Target::kLanes)));
          first += Target::kLanes;
        } while (Target::kLanes < kMostLanes && first < end);
      } else {
        fn(step, 1);
      }
    }
  });
}

template <class Target, bool kIsLane>
ONEOP_FN auto coordinate(int64_t first, [[maybe_unused]] int live) {
  if constexpr (kIsLane) {
    return LaneOf<Target>(first, 1, live);
  } else {
    return first;
  }
}

// at(coordinates..., ...), perhaps after a Team, or else with one coordinate that is a Lane.
template <class Kernel, class T, class Form, class Axes>
struct PerCoordinates;

template <class Kernel, class T, class Form, size_t... kAxis>
struct PerCoordinates<Kernel, T, Form, std::index_sequence<kAxis...>> {
  static constexpr int kThreads = Form::kTeam ? 0 : 1;
  static constexpr bool kHasLoops = true;
  static constexpr int kRank = sizeof...(kAxis);
  static constexpr int kLaneAxis = Form::kLaneAxis;

  Kernel kernel;
  Layout domain;
  bool lanes_innermost;

  ONEOP_FN void on_gpu(int64_t number, const Crew& crew) const {
    Index index{{}, kRank};
    const auto peel = [&](int axis) {
      const int64_t rest = number / domain.shape[axis];
      index.at[axis] = number - rest * domain.shape[axis];
      number = rest;
    };
    if constexpr (kLaneAxis >= 0) {
      if (lanes_innermost) peel(kLaneAxis);
    }
    ONEOP_UNROLL
    for (int axis = kRank - 1; axis >= 0; --axis) {
      if (axis != kLaneAxis || !lanes_innermost) peel(axis);
    }
    call<GpuThread>(kernel, crew, index, 1);
  }

  void on_cpu(const Stretch& stretch) const {
    const auto run = [&](auto target) {
      using Target = decltype(target);
      const Kernel local = kernel.for_stretch(stretch);
      for_each_call<Target, kLaneAxis, kAxis...>(
          stretch, domain,
          [&](const Index& index, int live) { call<Target>(local, Crew(), index, live); });
    };
    if constexpr (Form::kTeam || kLaneAxis >= 0) {
      with_target<Compute<T>>(run);
    } else {
      vectorized([&] { run(OneLane<false>{}); });
    }
  }

 private:
  template <class Target>
  static ONEOP_FN void call(const Kernel& bound, [[maybe_unused]] const Crew& crew,
                            [[maybe_unused]] const Index& index, int live) {
    using Lane = LaneOf<Target>;
    Caller caller{Target::kOnGpu, live};
    if constexpr (Form::kTeam) {
      bound.template call<Lane>(caller, Team<Lane>(crew, caller), index.at[kAxis]...);
    } else if constexpr (kLaneAxis >= 0) {
      bound.template call<Lane>(
          caller, coordinate<Target, int{kAxis} == kLaneAxis>(index.at[kAxis], live)...);
    } else {
      bound.call(caller, index.at[kAxis]...);
    }
  }
};

template <class Op, class T, class Position, class Tensors>
struct AtKernel;

template <class Op, class T, class... Position, class... Parameters>
struct AtKernel<Op, T, List<Position...>, List<Parameters...>> {
  using Form = PositionTraits<Position...>;
  using Kernel = Bound<Op, T, std::index_sequence_for<Parameters...>, Parameters...>;

  static constexpr AtForm kForm{Form::kCoordinates, Form::kLaneAxis, inner_rank<Op>};
  static constexpr bool kSums = Kernel::kSummed != 0;
  static constexpr bool kNeedsWorkspace = kSums || Form::kLaneAxis >= 0;
  // Fewer than this leave most of a block's threads with nothing to do.
  static constexpr int64_t kElementsForBlock = 4 * cuda::kThreads;

  static void reserve(const Definition& definition, const Context& context, Tensor* tensors,
                      Workspace& workspace) {
    const Plan plan(definition, context, domain_of(definition, kForm, tensors), {Kernel::kSummed},
                    tensors, workspace);
  }

  static void run(const Definition& definition, const Op& op, const Context& context,
                  Tensor* tensors, Workspace& workspace) {
    const Domain domain = domain_of(definition, kForm, tensors);
    const Plan plan(definition, context, domain, {Kernel::kSummed}, tensors, workspace);
    const Kernel kernel(op, tensors);
    const int64_t calls = domain.indices.count();
    if constexpr (Form::kIndex) {
      // Otherwise the kernel has loops of its own, or its calls may add to one element.
      constexpr bool kMayVectorise = inner_rank<Op> == 0 && !kSums;
      drive(plan, PerIndex<Kernel, kMayVectorise>{kernel, domain.indices}, calls);
    } else if constexpr (Form::kLanes) {
      drive(plan, PerLanes<WithLanes<Kernel>>{{kernel}, domain.indices}, calls);
    } else {
      using Body = PerCoordinates<Kernel, T, Form, std::make_index_sequence<Form::kCoordinates>>;
      const int team =
          plan.elements_per_call() >= kElementsForBlock ? cuda::kThreads : cuda::kLanes;
      drive(plan, Body{kernel, domain.indices, plan.lanes_innermost()}, calls,
            Form::kTeam ? team : 1);
    }
  }
};

template <class Op, class T, class Member = decltype(find_at<Op, T>(0))>
using AtBody = AtKernel<Op, T, PositionOf<Member>, TensorsOf<Member>>;

}  // namespace oneop::detail
