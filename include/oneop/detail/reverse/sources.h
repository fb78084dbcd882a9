// Where a traced value came from, as a type. Its back() inlines to the arithmetic that one would
// write by hand, and ends in additions to the inputs' gradients or to slots.
#pragma once

#include <oneop/detail/access.h>
#include <oneop/detail/reverse/frame.h>

namespace oneop::detail {

// The gradient that reaches a value. Where it is not active it may be anything, and adds nothing:
// in a dead lane, in a choice not taken, and behind a gradient of 0, which hides an infinite slope.
template <class V>
struct Adjoint {
  V value;
  decltype(std::declval<V>() != 0) active;

  ONEOP_FN V or_zero() const { return where(active, value, 0); }
};

template <class V>
ONEOP_FN Adjoint<V> adjoint_of(const V& gradient) {
  return {gradient, gradient != 0};
}

// The gradient of a value that the first `live` lanes have.
template <class V>
ONEOP_FN Adjoint<V> adjoint_of(const V& gradient, [[maybe_unused]] int live) {
  if constexpr (varies<V>) {
    return adjoint_of(padded<Sum>(gradient, live));
  } else {
    return adjoint_of(gradient);
  }
}

// The sum over a call's lanes. Of a warp's threads, the first gets it.
template <class N, class Target>
ONEOP_FN N over_lanes(const Pack<N, Target>& value) {
  if constexpr (Target::kOnGpu) {
    const N total = cuda::warp_sum(value.parts[0]);
    return cuda::lane_index() == 0 ? total : 0;
  } else {
    return fold(value.lanes().at, Sum{});
  }
}

// Gives a gradient to the source of a V. One that the lanes share gets the sum of theirs.
template <class V, class Source, class Given>
ONEOP_FN void send(Frame& frame, const Source& source, const Adjoint<Given>& adjoint) {
  if constexpr (varies<Given> && !varies<V>) {
    if (source.wanted()) source.back(frame, adjoint_of(V(over_lanes(adjoint.or_zero()))));
  } else {
    source.back(frame, Adjoint<V>{V(adjoint.value), adjoint.active});
  }
}

// Each source has kReads, the number of its ends, and wanted(), which is false if none has a use
// for a gradient.
struct Constant {
  static constexpr int64_t kReads = 0;

  ONEOP_FN bool wanted() const { return false; }
  template <class V>
  ONEOP_FN void back(Frame& /*frame*/, const Adjoint<V>& /*adjoint*/) const {}
};

// One element of an input. `gradient` is null if there is none to add to.
template <class N>
struct FromElement : CopiedByMember {
  static constexpr int64_t kReads = 1;

  N* gradient;
  ONEOP_IN_REGISTERS int64_t offset;

  ONEOP_FN bool wanted() const { return gradient != nullptr; }
  template <class V>
  ONEOP_FN void back(Frame& frame, const Adjoint<V>& adjoint) const {
    if (wanted()) frame.add(gradient + offset, std::remove_cv_t<N>(adjoint.value), adjoint.active);
  }
};

// Calls add(). Where a warp is to add in a fixed order, its threads take turns, unless their
// elements are `apart`.
template <class Target, class Fn>
ONEOP_FN void in_turns([[maybe_unused]] const Frame& frame, [[maybe_unused]] bool apart,
                       const Fn& add) {
  if constexpr (Target::kOnGpu) {
    const int turns = frame.ordered && !apart ? cuda::kLanes : 1;
    ONEOP_ROLLED
    for (int turn = 0; turn < turns; ++turn) {
      if (frame.ordered) cuda::sync_warp();
      if (turns == 1 || turn == cuda::lane_index()) add();
    }
    if (frame.ordered) cuda::sync_warp();
  } else {
    add();
  }
}

// An element for each lane, as a Footprint has them.
template <class Target, class N, class Offsets>
struct FromLanes : CopiedByMember {
  static constexpr int64_t kReads = 1;

  N* gradient;
  Offsets offsets;
  uint32_t lanes;

  ONEOP_FN bool wanted() const { return gradient != nullptr; }
  template <class V>
  ONEOP_FN void back(Frame& frame, const Adjoint<V>& adjoint) const {
    if (!wanted()) return;
    const Pack<N, Target> terms(adjoint.or_zero());
    const Footprint<Target, N*, Offsets> at{gradient, offsets, lanes, Target::kLanes};
    bool apart = false;
    if constexpr (Offsets::kEven) apart = offsets.step != 0;
    in_turns<Target>(frame, apart, [&] {
      if (ONEOP_LIKELY(lanes != 0)) at.add(terms);
    });
  }
};

// How many lanes of a slot hold the gradient of a V.
template <class V>
ONEOP_FN int width_in_slot([[maybe_unused]] const Frame& frame) {
  if constexpr (varies<V>) {
    return V::Target::kLanes;
  } else {
    return frame.spread;
  }
}

template <class V>
ONEOP_FN int take_slot(Frame& frame) {
  return frame.take<NumberOf<V>>(width_in_slot<V>(frame));
}

// All that has reached a slot. For one number on a GPU, it is this thread's share.
template <class V>
ONEOP_FN V gathered_in(const Frame& frame, int slot) {
  const NumberOf<V>* const lanes = frame.slot(slot).gradient<NumberOf<V>>();
  if constexpr (varies<V>) {
    return V::from(lanes, V::Target::kLanes);
  } else {
    using Spread = const V[Slot::kWidth];
    return frame.spread == 1 ? lanes[0] : fold(*reinterpret_cast<Spread*>(lanes), Sum{});
  }
}

// A sum, or the result of another loop. With no slot it is a constant.
struct FromSlot : CopiedByMember {
  static constexpr int64_t kReads = 1;

  ONEOP_IN_REGISTERS int slot;

  ONEOP_FN bool wanted() const { return slot >= 0; }
  template <class V>
  ONEOP_FN void back(Frame& frame, const Adjoint<V>& adjoint) const {
    if (!wanted()) return;
    NumberOf<V>* const lanes = frame.slot(slot).gradient<NumberOf<V>>();
    if constexpr (varies<V>) {
      (V::from(lanes, V::Target::kLanes) + adjoint.or_zero()).copy_to(lanes);
    } else {
      lanes[frame.lane] += adjoint.or_zero();
    }
  }
};

// A value whose gradient gathers in a variable.
template <class V>
struct FromVariable : CopiedByMember {
  static constexpr int64_t kReads = 1;

  ONEOP_IN_REGISTERS V* gradient;

  ONEOP_FN bool wanted() const { return true; }
  ONEOP_FN void back(Frame& /*frame*/, const Adjoint<V>& adjoint) const {
    *gradient = *gradient + adjoint.or_zero();
  }
};

// Slopes that need no multiplication: 1, and 1 where a condition holds.
struct One {};
template <class Truth>
struct OneWhere {
  Truth holds;
};

template <class V>
ONEOP_FN Adjoint<V> times(const Adjoint<V>& adjoint, One /*slope*/) {
  return adjoint;
}
template <class V, class Truth>
ONEOP_FN Adjoint<V> times(const Adjoint<V>& adjoint, const OneWhere<Truth>& slope) {
  return {adjoint.value, adjoint.active && slope.holds};
}
template <class V, class Slope>
ONEOP_FN Adjoint<V> times(const Adjoint<V>& adjoint, const Slope& slope) {
  return {V(adjoint.value * slope), adjoint.active};
}

// A function of a V that came from `source`.
template <class V, class Source, class Slope>
struct Through : CopiedByMember {
  static constexpr int64_t kReads = Source::kReads;

  Source source;
  Slope slope;

  ONEOP_FN bool wanted() const { return source.wanted(); }
  template <class Result>
  ONEOP_FN void back(Frame& frame, const Adjoint<Result>& adjoint) const {
    send<V>(frame, source, times(adjoint, slope));
  }
};

template <class Left, class Right>
struct Both : CopiedByMember {
  static constexpr int64_t kReads = Left::kReads + Right::kReads;
  static_assert(kReads <= 1024,
                "oneop: this value comes from its inputs along over 1024 paths, each of which "
                "would be compiled. Keep a step on the way in a oneop::Varying<T, Lane> or a "
                "oneop::Compute<T>, or repeat the steps with oneop::scan");

  Left left;
  Right right;

  ONEOP_FN bool wanted() const { return (int{left.wanted()} | int{right.wanted()}) != 0; }
  template <class V>
  ONEOP_FN void back(Frame& frame, const Adjoint<V>& adjoint) const {
    left.back(frame, adjoint);
    right.back(frame, adjoint);
  }
};

// Whether a value may turn out to depend on no input, as a variable does that has had no term yet.
template <class Source>
constexpr bool may_be_constant = std::is_same_v<Source, FromSlot>;
template <class V, class Source, class Slope>
inline constexpr bool may_be_constant<Through<V, Source, Slope>> = may_be_constant<Source>;
template <class Left, class Right>
inline constexpr bool may_be_constant<Both<Left, Right>> =
    may_be_constant<Left> && may_be_constant<Right>;

}  // namespace oneop::detail
