// What a MaxOut or a MinOut is in a derived backward kernel, which is given the forward's winners.
#pragma once

#include <oneop/detail/reverse/tensors.h>
#include <oneop/extremes.h>

namespace oneop::detail {

// The gradient of an element, for the offer that has its winner's number.
template <class Gradient, class Holder>
struct Prize {
  Frame& frame;
  Gradient gradient;
  Holder holder;  // -1 outside the tensor

  template <class X, class Number>
  ONEOP_FN void offer(const X& value, const Number& number) const {
    const auto won = holder == number && number >= 0;
    const auto given = where(won, gradient, 0);
    if constexpr (varies<std::decay_t<decltype(given)>>) {
      using Target = typename decltype(given)::Target;
      const int live = min(live_in<Target>(given, value_of(value)), frame.own_lanes<Target>());
      seed_in_lanes<false>(frame, given, live, won.bits() & first_lanes(live)) = value;
    } else {
      static_assert(!varies<ValueOf<X>>,
                    "oneop: the lanes offer their values to one element under one number, so the "
                    "winner's gradient would reach them all. Give each a number of its own");
      shared_seed<false>(frame, given, won) = value;
    }
  }
};

template <class S, class Combine>
class Extremes<Variable<S>, Combine> : public TrackedTensor {
 public:
  ONEOP_FN Extremes(const Tensor& upstream, const View<int64_t>& winners, Frame& frame)
      : TrackedTensor(upstream, Tensor(), frame), upstream_(upstream.data), winners_(&winners) {}

  template <class... Coordinates>
  ONEOP_FN auto if_inside(const Coordinates&... coordinates) const {
    using C = Compute<S>;
    const Converting<C> upstream(upstream_, dtype);
    const auto inside = winners_->contains(coordinates...);  // never, if it has no gradient
    const auto holder = where(inside, winners_->or_zero(coordinates...), int64_t{-1});
    const auto gradient = [&] {
      if constexpr ((varies<Coordinates> || ...)) {
        auto at = footprint<true, TargetOf<Coordinates...>>(*this, upstream, coordinates...);
        if (!has_values()) at.lanes = 0;
        return at.read_or_zero();
      } else {
        return inside ? upstream[offset(coordinates...)] : C(0);
      }
    }();
    return Prize<std::decay_t<decltype(gradient)>, std::decay_t<decltype(holder)>>{
        frame(), gradient, holder};
  }
  template <class... Coordinates>
  ONEOP_FN auto operator()(const Coordinates&... coordinates) const {
    return if_inside(coordinates...);
  }

 private:
  const void* upstream_;
  const View<int64_t>* winners_;
};

// Counts the elements that had no offer, as if they had been assigned to. The total then shows any
// that two offers claim.
struct CountUnclaimed {
  static constexpr int64_t kSpan = 256;

  const int64_t* winners;
  int64_t count;
  int64_t* assigned;

  ONEOP_FN void operator()(int64_t span) const {
    int64_t unclaimed = 0;
    for (int64_t i = span * kSpan; i < min((span + 1) * kSpan, count); ++i) {
      unclaimed += winners[i] < 0 ? 1 : 0;
    }
    if (unclaimed != 0) atomic_add(assigned, unclaimed);
  }
};

}  // namespace oneop::detail
