// Runs an `at` kernel, in each of its spellings: with an Index, with Lanes, or with coordinates.
#pragma once

#include <oneop/detail/arguments.h>
#include <oneop/detail/driver.h>

#include <utility>

namespace oneop::detail {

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
  template <uint64_t kUnit>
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
  template <int kRank, uint64_t kUnit>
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
  // The operator's wish does not bind doubles or tangents, which need twice the registers.
  static constexpr int kResidentBlocks =
      std::is_same_v<Compute<T>, float> ? cuda::detail::resident_blocks<decltype(Kernel::op)> : 0;
  static constexpr int kRank = sizeof...(kAxis);
  static constexpr int kLaneAxis = Form::kLaneAxis;

  Kernel kernel;
  Layout domain;
  bool lanes_innermost;

  ONEOP_FN void on_gpu(int64_t number, const Crew& crew) const {
    Index index{{}, kRank};
    int64_t left = number;
    const auto peel = [&](int axis) {
      const int64_t rest = left / domain.shape[axis];
      index.at[axis] = left - rest * domain.shape[axis];
      left = rest;
    };
    if constexpr (kLaneAxis >= 0) {
      if (lanes_innermost) peel(kLaneAxis);
    }
    ONEOP_UNROLL
    for (int axis = kRank - 1; axis >= 0; --axis) {
      if (axis != kLaneAxis || !lanes_innermost) peel(axis);
    }
    call<GpuThread>(kernel, crew, index, 1, number);
  }

  void on_cpu(const Stretch& stretch) const {
    const auto run = [&](auto target) {
      using Target = decltype(target);
      const Kernel local = kernel.for_stretch(stretch);
      for_each_call<Target, kLaneAxis, kAxis...>(
          stretch, domain,
          [&](const Index& index, int live) { call<Target>(local, Crew(), index, live, 0); });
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
                            [[maybe_unused]] const Index& index, int live, int64_t number) {
    using Lane = LaneOf<Target>;
    NumberedCaller caller{{Target::kOnGpu, live}, number};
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
  static constexpr Sums kShared{Kernel::kSummed, Sums::kAtomically, 0, 0,
                                DType::unknown,  Kernel::kWinners};
  static constexpr bool kSums = Kernel::kSummed != 0;
  // A GPU adds to a SumOut in no fixed order.
  static constexpr bool kAdds = Kernel::kSummed != (Kernel::kExtremes | Kernel::kWinners);
  static constexpr bool kHasScratch = Kernel::Tensors::kCount != 0;
  static constexpr bool kNeedsWorkspace = kSums || kHasScratch || Form::kLaneAxis >= 0;
  static_assert(
      !kHasScratch || (Form::kCoordinates >= 0 && Form::kLaneAxis < 0),
      "oneop: an at() with scratch takes a Team or plain coordinates. With a Lane, use an "
      "array of oneop::Varying<T, Lane>");

  static auto with_scratch(const Definition& definition, const OneopValue* values, Plan& plan,
                           const Tensor* tensors, Workspace& workspace) {
    return
        typename Kernel::Tensors(definition, values, plan.context(), tensors,
                                 [&](int64_t bytes) { return plan.add_scratch(bytes, workspace); });
  }

  static void reserve(const Definition& definition, const OneopValue* values,
                      const Context& context, Tensor* tensors, Workspace& workspace) {
    Plan plan(definition, context, domain_of(definition, kForm, tensors), kShared, tensors,
              workspace);
    with_scratch(definition, values, plan, tensors, workspace);
  }

  static void run(const Definition& definition, const OneopValue* values, const Op& op,
                  const Context& context, Tensor* tensors, Workspace& workspace) {
    const Domain domain = domain_of(definition, kForm, tensors);
    Plan plan(definition, context, domain, kShared, tensors, workspace);
    const Kernel kernel(op, with_scratch(definition, values, plan, tensors, workspace));
    const auto calls = body(kernel, plan, domain.indices);
    const int threads = Form::kTeam ? team_threads(plan.elements_per_call()) : calls.kThreads;
    plan.start();
    run_calls(plan, calls, domain.indices.count(), threads);
    kernel.settle(plan);
    plan.finish();
  }

 private:
  static auto body(const Kernel& kernel, [[maybe_unused]] const Plan& plan, const Layout& indices) {
    if constexpr (Form::kIndex) {
      // Otherwise the kernel has loops of its own, or its calls may meet at one element.
      constexpr bool kMayVectorise = inner_rank<Op> == 0 && !kSums;
      return PerIndex<Kernel, kMayVectorise>{kernel, indices};
    } else if constexpr (Form::kLanes) {
      return PerLanes<WithLanes<Kernel>>{{kernel}, indices};
    } else {
      using Axes = std::make_index_sequence<Form::kCoordinates>;
      return PerCoordinates<Kernel, T, Form, Axes>{kernel, indices, plan.lanes_innermost()};
    }
  }
};

template <class Op, class T, class Member = decltype(find_at<Op, T>(0))>
using AtBody = AtKernel<Op, T, PositionOf<Member>, TensorsOf<Member>>;

}  // namespace oneop::detail
