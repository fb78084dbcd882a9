// An output's elements in a derived backward kernel. What is written to them gets their gradient.
#pragma once

#include <oneop/detail/reverse/variable.h>

namespace oneop::detail {

// A V is one number, or one for each lane. kSum is for a SumOut's.
template <class V, bool kSum>
class Seed {
 public:
  // `elements` is how many the calling thread answers for.
  ONEOP_FN Seed(Frame& frame, const V& gradient, int elements)
      : frame_(frame), gradient_(gradient), elements_(elements) {}

  // NOLINTBEGIN(*-unconventional-assign-operator)
  template <class X>
  ONEOP_FN void operator=(const X& value) const {
    static_assert(!kSum, "oneop: a SumOut is only added to. Write +=, or take it as Out<T>");
    if (frame_.seeding()) frame_.assigned += elements_;
    *this += value;
  }
  ONEOP_FN void operator=(const Seed& other) const { other.template refuse_reading<V>(); }
  // NOLINTEND(*-unconventional-assign-operator)

  template <class X>
  ONEOP_FN void operator+=([[maybe_unused]] const X& value) const {
    if constexpr (is_traced<X>) {
      frame_.note(level_of(value));
      if (!frame_.seeding()) return;
      if constexpr (kSum && !varies<V>) {
        add_for_each_lane(value);
      } else {
        give(frame_, value, adjoint_of(gradient_));
      }
    }
  }
  template <class X>
  ONEOP_FN void operator-=(const X& value) const {
    *this += -value;
  }

  template <class X>
  ONEOP_FN void operator*=(const X& /*factor*/) const {
    refuse_reading<X>();
  }
  template <class X>
  ONEOP_FN void operator/=(const X& /*divisor*/) const {
    refuse_reading<X>();
  }
  template <class T,
            std::enable_if_t<std::is_arithmetic_v<T> || varies<T> || is_traced<T>, int> = 0>
  ONEOP_FN operator T() const {
    refuse_reading<T>();
    return T();
  }

 private:
  template <class X>
  static ONEOP_FN void refuse_reading() {
    static_assert(sizeof(X) == 0,
                  "oneop: a differentiable() kernel cannot read an output. Keep the value in an "
                  "auto or compute it again, and write the output once");
  }

  // Each lane adds to an element that they share.
  template <class X>
  ONEOP_FN void add_for_each_lane(const X& value) const {
    using Term = ValueOf<X>;
    if constexpr (varies<Term>) {
      give(frame_, value, adjoint_of(Term(gradient_), frame_.own_lanes<typename Term::Target>()));
    } else {
      give(frame_, value, adjoint_of(frame_.leads ? gradient_ * V(frame_.lanes) : V(0)));
    }
  }

  Frame& frame_;
  V gradient_;
  int elements_;
};

// The seed of an element that the lanes share.
template <bool kSum, class C>
ONEOP_FN Seed<C, kSum> shared_seed(Frame& frame, C gradient, bool inside) {
  return {frame, kSum || frame.leads ? gradient : C(0), int{inside && frame.leads}};
}

// That of an element for each of a set of lanes. The others' gradients may be anything.
template <bool kSum, class N, class Target>
ONEOP_FN Seed<Pack<N, Target>, kSum> seed_in_lanes(Frame& frame, const Pack<N, Target>& gradient,
                                                   int live, uint32_t lanes) {
  auto elements = static_cast<int>(lanes);
  if constexpr (Target::kLanes > 1) elements = __builtin_popcount(lanes);
  return {frame, padded<Sum>(gradient, live), elements};
}

}  // namespace oneop::detail
