// A linear recurrence across the lanes of a team, in as many rounds as their number has bits.
#pragma once

#include <oneop/detail/crew.h>

namespace oneop::detail {

// The `value` of one lane of the caller's warp.
template <class N>
ONEOP_FN N from_lane(N value, int lane) {
  return cuda::shuffle_xor(value, cuda::lane_index() ^ (lane & (cuda::kLanes - 1)));
}

// Lane i gets lane i - kBy, or `outside` if there is none. On a GPU the lanes are a warp's.
template <int kBy, class N, class Target>
ONEOP_FN Pack<N, Target> shifted(const Pack<N, Target>& value, N outside) {
  using Result = Pack<N, Target>;
  if constexpr (Target::kOnGpu) {
    const int from = cuda::lane_index() - kBy;
    const N moved = from_lane(value.parts[0], from);
    return from >= 0 && from < cuda::kLanes ? moved : outside;
  } else if constexpr (Target::kLanes == 1) {
    return outside;
  } else {
    constexpr int kWidth = Result::kWidth, kFirst = (kMostLanes - kBy) % kWidth;
    const Result fill(outside);
    const auto part = [&](int k) {
      const auto own = value.parts[(k + kMostLanes) % Result::kParts], other = fill.parts[0];
      return k >= 0 && k < Result::kParts ? own : other;
    };
    return Result::make(Target::kLanes, [&](auto& result, int k) {
      const int low = k - (kBy + kFirst) / kWidth;
      Target::template window<kFirst>(result, part(low), part(low + 1),
                                      std::make_index_sequence<kWidth>{});
    });
  }
}

template <class Target>
constexpr int kLanesInStep = Target::kOnGpu ? cuda::kLanes : Target::kLanes;

// The number in the first or the last lane, for all of them.
template <bool kLast, class N, class Target>
ONEOP_FN N at_end(const Pack<N, Target>& value) {
  constexpr int kLane = kLast ? kLanesInStep<Target> - 1 : 0;
  if constexpr (Target::kOnGpu) {
    return from_lane(value.parts[0], kLane);
  } else {
    return value.lanes()[kLane];
  }
}

// Each lane has the step h = decay * h + input. Makes that the steps of all the lanes up to it, or
// with a kBy of -1 of all from it on, last first.
template <int kBy, class N, class Target>
ONEOP_FN void compose(Pack<N, Target>& decay, Pack<N, Target>& input) {
  if constexpr (kBy < kLanesInStep<Target> && -kBy < kLanesInStep<Target>) {
    constexpr int kLanes = kLanesInStep<Target>;
    // Where there is no earlier step, a decay that is not finite must not meet its input of 0.
    const auto lane =
        Pack<BitsOf<N>, Target>::counting() + (Target::kOnGpu ? cuda::lane_index() : 0);
    input =
        where(lane >= kBy && lane < kLanes + kBy, input + decay * shifted<kBy>(input, N(0)), input);
    decay = decay * shifted<kBy>(decay, N(1));
    compose<2 * kBy>(decay, input);
  }
}

// Given each warp's steps as one, returns the state that this warp starts from, and moves `state`
// past them all.
template <class N>
ONEOP_FN N through_warps(const Crew& crew, N decay, N input, N& state) {
  uint64_t* const steps = crew.scratch();
  if (cuda::lane_index() == 0) {
    memcpy(&steps[2 * cuda::warp_index()], &decay, sizeof decay);
    memcpy(&steps[2 * cuda::warp_index() + 1], &input, sizeof input);
  }
  cuda::sync_block();
  N start = state;
  for (int warp = 0; warp < cuda::kWarps; ++warp) {
    if (warp == cuda::warp_index()) start = state;
    memcpy(&decay, &steps[2 * warp], sizeof decay);
    memcpy(&input, &steps[2 * warp + 1], sizeof input);
    state = decay * state + input;
  }
  cuda::sync_block();
  return start;
}

// The state after each lane's step, where the steps are taken in turn.
template <int kBy, class N, int kLanes>
ONEOP_NEVER_INLINE ONEOP_PURE LaneArray<N, kLanes> in_turn(LaneArray<N, kLanes> decay,
                                                           LaneArray<N, kLanes> input, N state) {
  for (int k = 0; k < kLanes; ++k) {
    const int lane = kBy > 0 ? k : kLanes - 1 - k;
    input.at[lane] = state = decay[lane] * state + input[lane];
  }
  return input;
}

// The states on either side of each lane's step.
template <class V>
struct Advanced {
  V before, after;
};

template <int kBy, class N>
ONEOP_FN Advanced<N> in_turn_on_gpu(const Crew& crew, N decay, N input, N& state) {
  Advanced<N> own{};
  ONEOP_ROLLED
  for (int k = 0; k < crew.size(); ++k) {
    const bool turn = crew.member() == (kBy > 0 ? k : crew.size() - 1 - k);
    if (turn) own = {state, decay * state + input};
    state = crew.reduce(turn ? own.after : N(0), Sum{});
  }
  return own;
}

// Moves `state` past the steps of all the crew's lanes. With a kBy of -1 the last lane is first,
// and the crew is no more than a warp.
//
// A product of decays may overflow where no state does. Such steps are taken again, in turn.
template <int kBy, class N, class Target>
ONEOP_FN Advanced<Pack<N, Target>> advance_lanes([[maybe_unused]] const Crew& crew,
                                                 const Pack<N, Target>& decay,
                                                 const Pack<N, Target>& input, N& state) {
  using V = Pack<N, Target>;
  const N first = state;
  V all_decays = decay, all_inputs = input;
  compose<kBy>(all_decays, all_inputs);
  N start = state;
  const bool block = Target::kOnGpu && crew.size() > cuda::kLanes;
  if (block) start = through_warps(crew, at_end<true>(all_decays), at_end<true>(all_inputs), state);
  V after = all_decays * start + all_inputs;
  const bool doubtful = (!is_finite(after)).bits() != 0 && !is_nan(first);
  if constexpr (Target::kOnGpu) {
    if (crew.reduce(int{doubtful}, Sum{}) != 0) {
      state = first;
      const Advanced<N> own = in_turn_on_gpu<kBy>(crew, decay.parts[0], input.parts[0], state);
      return {own.before, own.after};
    }
  } else if (ONEOP_UNLIKELY(doubtful)) {
    after = V::from(in_turn<kBy>(decay.lanes(), input.lanes(), first).at, after.live);
  }
  if (!block) state = at_end<(kBy > 0)>(after);
  return {shifted<kBy>(after, start), after};
}

}  // namespace oneop::detail
