// Runs the backward kernel that is derived from `at`.
//
// On a GPU, a warp takes the lanes of one call, as a vector does on the CPU. So its threads take
// the same branches, and add up their shares of a value that they all read before one adds that.
#pragma once

#include <oneop/detail/indices.h>
#include <oneop/detail/reverse/call.h>
#include <oneop/detail/reverse/extremes.h>

namespace oneop::detail {

template <size_t I, class Parameter, bool kTracked = is_tracked<Parameter>>
struct ReversedArgument : Argument<I, Parameter> {
  int values_at;

  explicit ReversedArgument(const ReversedCall& call)
      : Argument<I, Parameter>(call.values(I)), values_at(call.values_at(I)) {}

  ONEOP_INLINE void move_to(const Stretch& stretch) {
    if (values_at >= 0)
      this->view.data = static_cast<decltype(this->view.data)>(stretch.data[values_at]);
  }
};

template <size_t I, class Parameter>
struct ReversedArgument<I, Parameter, true> {
  Tensor values, gradient;
  int values_at, gradient_at;

  explicit ReversedArgument(const ReversedCall& call)
      : values(call.values(I)),
        gradient(call.gradient(I)),
        values_at(call.values_at(I)),
        gradient_at(gradient.data != nullptr ? call.gradient_at(I) : -1) {}

  ONEOP_INLINE void move_to(const Stretch& stretch) {
    if (values_at >= 0) values.data = stretch.data[values_at];
    if (gradient_at >= 0) gradient.data = stretch.data[gradient_at];
  }
  template <class All>
  ONEOP_FN Parameter argument(Frame& frame, [[maybe_unused]] const All& all) const {
    if constexpr (is_extreme<Parameter>) {
      return {values, winners_at<I + 1>(all), frame};
    } else {
      return {values, gradient, frame};
    }
  }
};

template <class Op, class T, class Form, class Axes, class Numbers, class... Parameters>
struct ReversedAt;

template <class Op, class T, class Form, size_t... kAxis, size_t... I, class... Parameters>
struct ReversedAt<Op, T, Form, std::index_sequence<kAxis...>, std::index_sequence<I...>,
                  Parameters...> : ReversedArgument<I, Parameters>... {
  static constexpr int kLaneAxis = Form::kLaneAxis;
  static constexpr bool kHasLanes = Form::kTeam || kLaneAxis >= 0;
  static constexpr int kThreads = kHasLanes ? cuda::kLanes : 1;
  static constexpr bool kHasLoops = true;

  Op op;
  Layout domain;
  Walk::Divided walk;
  int64_t group_size;
  bool ordered;
  int64_t* assigned;

  ONEOP_FN void on_gpu(int64_t group, const Crew& crew) const {
    Slots slots;
    Frame frame(Caller{true}, slots);
    frame.leads = crew.member() == 0;
    frame.ordered = ordered;
    for (int64_t position = group * group_size; position < (group + 1) * group_size; ++position) {
      Index index = walk.at<Form::kIndex ? ONEOP_MAX_RANK : sizeof...(kAxis)>(position);
      int live = 1;
      if constexpr (kLaneAxis >= 0) {
        int64_t& first = index.at[kLaneAxis] *= kMostLanes;
        frame.lanes = static_cast<int>(min<int64_t>(domain.shape[kLaneAxis] - first, kMostLanes));
        first += crew.member();
        live = frame.own_lanes<GpuThread>();
      }
      call<GpuThread>(frame, crew, index, live);
    }
    const int64_t count = crew.reduce(frame.assigned, Sum{});
    if (frame.leads) atomic_add(assigned, count);
  }

  void on_cpu(const Stretch& stretch) const {
    const auto run = [&](auto target) {
      using Target = decltype(target);
      ReversedAt local = *this;  // no store can alias it, so its members stay in registers
      (local.ReversedArgument<I, Parameters>::move_to(stretch), ...);
      Slots slots;
      int64_t count = 0;
      auto each = [&](const Index& index, int live) {
        Frame frame(Caller{false, live}, slots);
        local.template call<Target>(frame, Crew(), index, live);
        count += frame.assigned;
      };
      if constexpr (Form::kIndex) {
        stretch.for_each([&](const Index& index) { each(index, 1); });
      } else {
        for_each_call<Target, kLaneAxis, kAxis...>(stretch, domain, each);
      }
      atomic_add(assigned, count);
    };
    if constexpr (kHasLanes) {
      with_common_target<Compute<T>>(run);
    } else {
      vectorized([&] { run(OneLane<false>{}); });
    }
  }

  template <class Target>
  ONEOP_FN void call(Frame& frame, [[maybe_unused]] const Crew& crew, const Index& index,
                     [[maybe_unused]] int live) const {
    frame.differentiate<!Form::kTeam>(true, [&](bool /*first*/) {
      if constexpr (Form::kTeam) {
        using Lane = LaneOf<Reversed<Target>>;
        run<Lane>(frame, Team<Lane>(crew, frame), index.at[kAxis]...);
      } else if constexpr (kLaneAxis >= 0) {
        run<LaneOf<Target>>(frame,
                            coordinate<Target, int{kAxis} == kLaneAxis>(index.at[kAxis], live)...);
      } else if constexpr (Form::kIndex) {
        run(frame, index);
      } else {
        run(frame, index.at[kAxis]...);
      }
    });
  }

  template <class... Lane, class... Position>
  ONEOP_FN void run(Frame& frame, const Position&... position) const {
    op.template at<Variable<T>, Lane...>(
        position..., ReversedArgument<I, Parameters>::argument(frame, *this)...);
  }
};

template <class Op, class T, class Position, class Tensors>
struct ReversedAtKernel;

template <class Op, class T, class... Position, class... Parameters>
struct ReversedAtKernel<Op, T, List<Position...>, List<Parameters...>> {
  using Form = PositionTraits<Position...>;
  static_assert(
      !Form::kLanes,
      "oneop: differentiable() cannot follow the loops of Lanes. Take one coordinate as a "
      "Lane, or take a Team");
  static_assert(ScratchOf<Parameters...>::kCount == 0,
                "oneop: differentiable() cannot follow values through scratch. Use oneop::scan, or "
                "write a backward operator");

  static Domain domain(const ReversedCall& call) {
    const AtForm form{Form::kCoordinates, Form::kLaneAxis, inner_rank<Op>};
    return domain_of(call.forward(), form, call.all_values().data());
  }
  static Sums sums(const ReversedCall& call, const Context& context) {
    const Sums::Order order = context.deterministic() ? Sums::kInGroups : Sums::kAtomically;
    return {call.gradients(), order, 0, call.gradients_of_tensors(), dtype_of<T>};
  }

  static void reserve(const Definition& backward, const ReversedCall& call, const Context& context,
                      Tensor* tensors, Workspace& workspace) {
    const Plan plan(backward, context, domain(call), sums(call, context), tensors, workspace);
  }

  static void run(const Definition& backward, const ReversedCall& call, const Op& op,
                  const Context& context, Tensor* tensors, Workspace& workspace,
                  int64_t* assigned) {
    if constexpr ((is_winners<Parameters> || ...)) count_unclaimed(call, context, assigned);
    const Domain own = domain(call);
    const Plan plan(backward, context, own, sums(call, context), tensors, workspace);
    drive(plan, body(call, op, plan, own, assigned, std::index_sequence_for<Parameters...>{}),
          plan.groups());
  }

 private:
  static void count_unclaimed(const ReversedCall& call, const Context& context, int64_t* assigned) {
    constexpr bool kWinners[] = {is_winners<Parameters>...};
    for (size_t n = 0; n < sizeof...(Parameters); ++n) {
      if (!kWinners[n]) continue;
      const View<int64_t> winners = call.values(n).as<int64_t>();
      for_each(context, ceil_div(winners.count(), CountUnclaimed::kSpan), 256,
               CountUnclaimed{winners.data, winners.count(), assigned});
    }
  }

  template <size_t... I>
  static auto body(const ReversedCall& call, const Op& op, const Plan& plan, const Domain& own,
                   int64_t* assigned, std::index_sequence<I...> numbers) {
    using Axes = std::make_index_sequence<max(Form::kCoordinates, 0)>;
    using Body = ReversedAt<Op, T, Form, Axes, decltype(numbers), Parameters...>;
    return Body{ReversedArgument<I, Parameters>(call)...,
                op,
                own.indices,
                plan.walk().divided(),
                plan.group_size(),
                plan.context().deterministic(),
                assigned};
  }
};

}  // namespace oneop::detail
