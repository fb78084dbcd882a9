// Outputs that keep the largest or the smallest value that any call of an `at` kernel offers them.
#pragma once

#include <oneop/detail/contest.h>

namespace oneop {

// The int64 output that follows a MaxOut or a MinOut, and has its shape. It gets the number that
// came with each element's winning offer, or -1.
struct Winners : Layout {};

namespace detail {

template <class T, class Combine>
class Extremes : public Layout {
  using C = Compute<T>;
  static_assert(std::is_arithmetic_v<C>,
                "oneop: twice_differentiable() cannot follow a MaxOut or a MinOut");
  static_assert(sizeof(C) >= 4,
                "oneop: a MaxOut or a MinOut holds floats, or integers of 32 or 64 bits");

 public:
  using Result = Offers<Combine, T>;

  // The plan has made sure that the two tensors lie alike.
  ONEOP_FN Extremes(const View<T>& values, const View<int64_t>& winners, const Caller& caller)
      : Layout(values), values_(values.data), winners_(winners.data), caller_(&caller) {}

  // The element, on which to call offer(value, number).
  template <class... Coordinates>
  ONEOP_FN auto operator()(const Coordinates&... coordinates) const {
    return at<false>(coordinates...);
  }

  // The same, but what is offered outside the tensor is dropped.
  template <class... Coordinates>
  ONEOP_FN auto if_inside(const Coordinates&... coordinates) const {
    return at<true>(coordinates...);
  }

 private:
  template <bool kChecked, class... Coordinates>
  ONEOP_FN auto at(const Coordinates&... coordinates) const {
    using Target = TargetOrOneLane<Coordinates...>;
    const auto words = footprint<kChecked, Target>(*this, winners_, coordinates...);
    return Contest<Combine, C, std::decay_t<decltype(words)>>{
        words, reinterpret_cast<uint64_t*>(values_), caller_};
  }

  T* values_;
  int64_t* winners_;
  const Caller* caller_;
};

}  // namespace detail

// `y(i, j).offer(value, number)` makes a bid for an element. NaN beats any number, and of equal
// values the one with the lowest number wins, so no result depends on the order of the calls. A
// number is below 2^31 - 1, and a negative one drops the offer. An element that gets none is 0.
template <class T>
struct MaxOut : detail::Extremes<T, detail::Largest> {
  using detail::Extremes<T, detail::Largest>::Extremes;
};

template <class T>
struct MinOut : detail::Extremes<T, detail::Smallest> {
  using detail::Extremes<T, detail::Smallest>::Extremes;
};

}  // namespace oneop
