// What In<T>, Out<T>, SumOut<T> and Tracked<Tensor, T> are in a derived backward kernel.
//
// None has `data`, nor converts to a plain view, through which a read would lose its gradient.
#pragma once

#include <oneop/detail/reverse/seed.h>
#include <oneop/view.h>

namespace oneop {

template <class T>
class SumOut;

namespace detail {

// An input with its gradient, or an output with the gradient that it was given in place of its
// elements. An auxiliary output has none.
class TrackedTensor : public Layout, CopiedByMember {
 public:
  DType dtype;

  ONEOP_FN TrackedTensor(const Tensor& values, const Tensor& gradient, Frame& frame)
      : Layout(values),
        dtype(values.dtype),
        values_(values.data),
        gradient_layout_(gradient),
        gradient_(gradient.data),
        frame_(&frame) {}

  ONEOP_FN void unsqueeze(int axis) {
    Layout::unsqueeze(axis);
    if (gradient_ != nullptr) gradient_layout_.unsqueeze(axis);
  }

  ONEOP_FN Frame& frame() const { return *frame_; }

 protected:
  ONEOP_FN bool has_values() const { return values_ != nullptr; }

  // As a C, from a tensor whose gradient is added up as a G.
  template <class C, class G, bool kChecked, class... Coordinates>
  ONEOP_FN auto read(const Coordinates&... coordinates) const {
    const Converting<C> values(values_, dtype);
    G* const gradient = static_cast<G*>(gradient_);
    if constexpr ((varies<Coordinates> || ...)) {
      using Target = TargetOf<Coordinates...>;
      const auto at = footprint<kChecked, Target>(*this, values, coordinates...);
      using Source = FromLanes<Target, G, decltype(at.offsets)>;
      const Source source{
          {}, gradient, offsets_of<Target>(gradient_layout_.strides, coordinates...), at.lanes};
      if constexpr (kChecked) {
        return Traced<Pack<C, Target>, Source>(at.read_or_zero(), source, frame_);
      } else {
        return Traced<Pack<C, Target>, Source>(at.read(), source, frame_);
      }
    } else {
      bool inside = true;
      if constexpr (kChecked) inside = contains(coordinates...);
      const FromElement<G> source{
          {}, inside ? gradient : nullptr, gradient_layout_.offset(coordinates...)};
      return Traced<C, FromElement<G>>(inside ? values[offset(coordinates...)] : C(0), source,
                                       frame_);
    }
  }

  template <class C, bool kChecked, bool kSum, class... Coordinates>
  ONEOP_FN auto seed(const Coordinates&... coordinates) const {
    const Converting<C> upstream(values_, dtype);
    if constexpr ((varies<Coordinates> || ...)) {
      using Target = TargetOf<Coordinates...>;
      auto at = footprint<kChecked, Target>(*this, upstream, coordinates...);
      if constexpr (!decltype(at.offsets)::kEven) {
        at.live = min(at.live, frame_->own_lanes<Target>());
        at.keep_first(at.live);
      }
      if (!has_values()) at.lanes = 0;
      frame_->wrote_at(at.offsets[0]);
      return seed_in_lanes<kSum>(*frame_, at.read_or_zero(), at.live, at.lanes);
    } else {
      frame_->wrote_at(offset(coordinates...));
      bool inside = has_values();
      if constexpr (kChecked) inside = inside && contains(coordinates...);
      return shared_seed<kSum>(*frame_, inside ? upstream[offset(coordinates...)] : C(0), inside);
    }
  }

 private:
  const void* values_;
  Layout gradient_layout_;
  void* gradient_;
  Frame* frame_;
};

template <class C, bool kSum>
class Seeds : public TrackedTensor {
 public:
  using TrackedTensor::TrackedTensor;

  template <class... Coordinates>
  ONEOP_FN auto operator()(const Coordinates&... coordinates) const {
    return seed<C, false, kSum>(coordinates...);
  }
  template <class... Coordinates>
  ONEOP_FN auto if_inside(const Coordinates&... coordinates) const {
    return seed<C, true, kSum>(coordinates...);
  }
};

// Whatever its dtype, its gradient is added up as the kernel's Compute<T>, which is G.
template <class G>
class TrackedAny : public TrackedTensor {
 public:
  using TrackedTensor::TrackedTensor;

  template <class Wanted, class... Coordinates>
  ONEOP_FN auto get(const Coordinates&... coordinates) const {
    using C = Compute<Plain<Wanted>>;
    static_assert(std::is_floating_point_v<C>, "oneop: read a Tracked tensor as a floating type");
    return read<C, G, false>(coordinates...);
  }

  template <class X, class... Coordinates>
  ONEOP_FN void set(const X& value, const Coordinates&... coordinates) const {
    seed<Real<NumberOf<ValueOf<X>>>, false, false>(coordinates...) = value;
  }
};

}  // namespace detail

template <class S>
struct View<const detail::Variable<S>> : detail::TrackedTensor {
  using TrackedTensor::TrackedTensor;

  template <class... Coordinates>
  ONEOP_FN auto operator()(const Coordinates&... coordinates) const {
    return read<Compute<S>, Compute<S>, false>(coordinates...);
  }
  template <class... Coordinates>
  ONEOP_FN auto or_zero(const Coordinates&... coordinates) const {
    return read<Compute<S>, Compute<S>, true>(coordinates...);
  }
};

template <class S>
struct View<detail::Variable<S>> : detail::Seeds<Compute<S>, false> {
  using detail::Seeds<Compute<S>, false>::Seeds;
};

template <class S>
class SumOut<detail::Variable<S>> : public detail::Seeds<Compute<S>, true> {
 public:
  using detail::Seeds<Compute<S>, true>::Seeds;
};

}  // namespace oneop
