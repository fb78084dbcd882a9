// An output to which any call of an `at` kernel may add: a scatter-add, or a gather's gradient.
#pragma once

#include <oneop/atomic.h>
#include <oneop/team.h>
#include <oneop/view.h>

namespace oneop {
namespace detail {

template <class X>
ONEOP_FN void refuse_assigning_to_sum() {
  static_assert(sizeof(X) == 0, "oneop: a SumOut is only added to. Write +=, or take it as Out<T>");
}

// A SumOut's elements, at coordinates that differ between lanes.
template <class Where>
struct SumElements {
  Where at;

  template <class X>
  ONEOP_FN void operator+=(const X& value) const {
    at.add(typename Where::Value(value));
  }
  template <class X>
  ONEOP_FN void operator-=(const X& value) const {
    *this += -value;
  }
  template <class X>
  ONEOP_FN void operator=(const X& /*value*/) const {  // NOLINT(*-unconventional-assign-operator)
    refuse_assigning_to_sum<X>();
  }
};

}  // namespace detail

// It starts at zero, and the half types are summed in float32. A GPU adds atomically, in no fixed
// order. On the CPU the order depends only on the call's shapes.
template <class T>
class SumOut : public Layout {
  using C = Compute<T>;

 public:
  // An element that all the lanes share. Each of them adds to it.
  class Element {
   public:
    ONEOP_FN Element(C* address, const detail::Caller& caller, bool inside)
        : address_(address), caller_(caller), inside_(inside) {}

    template <class X>
    ONEOP_FN void operator+=(const X& value) const {
      if (!inside_ || caller_.lanes == 0 || caller_.muted) return;
      if constexpr (detail::varies<X>) {
        caller_.expect(!caller_.between_loops,
                       "a value that differs between lanes has no meaning outside a team's loop. "
                       "Add up with team.sum()");
        auto terms = cast<detail::Arithmetic<C>>(value);
        terms.live = caller_.lanes;
        add(detail::across_lanes(terms, detail::Sum{}));
      } else {
        add(caller_.lanes == 1 ? C(value) : C(value) * C(caller_.lanes));
      }
    }
    template <class X>
    ONEOP_FN void operator-=(const X& value) const {
      *this += -value;
    }
    template <class X>
    ONEOP_FN void operator=(const X& /*value*/) const {  // NOLINT(*-unconventional-assign-operator)
      detail::refuse_assigning_to_sum<X>();
    }
    // The element that lies `distance` further on in memory.
    ONEOP_FN Element operator[](int64_t distance) const {
      return {address_ + distance, caller_, inside_};
    }

   private:
    ONEOP_FN void add(C value) const {
#if defined(__CUDA_ARCH__) || defined(ONEOP_EMULATE_CUDA)
      if (caller_.on_gpu) return atomic_add(address_, value);
#endif
      *address_ += value;
    }

    C* address_;
    detail::Caller caller_;
    bool inside_;
  };

  ONEOP_FN SumOut(const View<C>& totals, const detail::Caller& caller)
      : Layout(totals), data_(totals.data), caller_(&caller) {}

  template <class... Coordinates>
  ONEOP_FN auto operator()(const Coordinates&... coordinates) const {
    return at<false>(coordinates...);
  }

  // The same, but what is added outside the tensor is dropped.
  template <class... Coordinates>
  ONEOP_FN auto if_inside(const Coordinates&... coordinates) const {
    return at<true>(coordinates...);
  }

 private:
  template <bool kChecked, class... Coordinates>
  ONEOP_FN auto at(const Coordinates&... coordinates) const {
    if constexpr ((detail::varies<Coordinates> || ...)) {
      using Target = detail::TargetOf<Coordinates...>;
      auto elements = detail::footprint<kChecked, Target>(*this, data_, coordinates...);
      elements.keep_first(caller_->lanes);
      if (caller_->muted) elements.lanes = 0;
      return detail::SumElements<decltype(elements)>{elements};
    } else if constexpr (kChecked) {
      const bool inside = contains(coordinates...);
      return Element(inside ? data_ + offset(coordinates...) : data_, *caller_, inside);
    } else {
      return Element(data_ + offset(coordinates...), *caller_, present());
    }
  }

  C* data_;
  const detail::Caller* caller_;
};

}  // namespace oneop
