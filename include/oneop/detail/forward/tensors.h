// What a kernel's tensors are in a tangent kernel. An input has its values and their slopes, and
// an output keeps only the slopes of what is written to it.
#pragma once

#include <oneop/detail/forward/tangent.h>
#include <oneop/row.h>
#include <oneop/sum.h>

namespace oneop {
namespace detail {

template <class Inner>
class WithSlopes : public Layout {
 public:
  ONEOP_FN WithSlopes(const Inner& values, const Inner& slopes)
      : Layout(values), values_(values), slopes_(slopes) {}

  template <class... Coordinates>
  ONEOP_FN auto operator()(const Coordinates&... coordinates) const {
    return tangent(values_(coordinates...), slopes_(coordinates...));
  }
  template <class... Coordinates>
  ONEOP_FN auto or_zero(const Coordinates&... coordinates) const {
    return tangent(values_.or_zero(coordinates...), slopes_.or_zero(coordinates...));
  }

  ONEOP_FN void unsqueeze(int axis) {
    Layout::unsqueeze(axis);
    values_.unsqueeze(axis);
    slopes_.unsqueeze(axis);
  }
  ONEOP_FN const Inner& values() const { return values_; }

 protected:
  Inner values_, slopes_;
};

// `Element` is what the tensor of slopes gives for it, which may be a reference.
template <class Element>
struct SlopeElement {
  Element element;
  bool muted;

  // NOLINTBEGIN(*-unconventional-assign-operator)
  template <class X>
  ONEOP_FN void operator=(const X& value) {
    if (!muted) std::forward<Element>(element) = slope_of(value);
  }
  // NOLINTEND(*-unconventional-assign-operator)
  template <class X>
  ONEOP_FN void operator+=(const X& value) {
    if (!muted) std::forward<Element>(element) += slope_of(value);
  }
  template <class X>
  ONEOP_FN void operator-=(const X& value) {
    *this += -value;
  }
};

template <class Inner>
class SlopesOut : public Layout {
 public:
  ONEOP_FN SlopesOut(const Inner& slopes, const Caller& caller)
      : Layout(slopes), slopes_(slopes), caller_(&caller) {}

  template <class... Coordinates>
  ONEOP_FN auto operator()(const Coordinates&... at) const {
    return SlopeElement<decltype(slopes_(at...))>{slopes_(at...), caller_->muted};
  }
  template <class... Coordinates>
  ONEOP_FN auto if_inside(const Coordinates&... at) const {
    return SlopeElement<decltype(slopes_.if_inside(at...))>{slopes_.if_inside(at...),
                                                            caller_->muted};
  }

  ONEOP_FN void unsqueeze(int axis) {
    Layout::unsqueeze(axis);
    slopes_.unsqueeze(axis);
  }

 private:
  Inner slopes_;
  const Caller* caller_;
};

template <class Inner>
class TangentAny : public WithSlopes<Inner> {
 public:
  DType dtype;

  ONEOP_FN TangentAny(const Inner& values, const Inner& slopes)
      : WithSlopes<Inner>(values, slopes), dtype(values.dtype) {}
  // An output. Writing one twice does no harm.
  ONEOP_FN TangentAny(const Inner& slopes, const Caller& /*caller*/) : TangentAny(slopes, slopes) {}

  template <class C, class... Coordinates>
  ONEOP_FN auto get(const Coordinates&... at) const {
    return tangent(this->values_.template get<Plain<C>>(at...),
                   this->slopes_.template get<Plain<C>>(at...));
  }
  template <class X, class... Coordinates>
  ONEOP_FN void set(const X& value, const Coordinates&... at) const {
    this->slopes_.set(+slope_of(value), at...);
  }
};

template <class Inner>
class RowWithSlopes {
 public:
  ONEOP_FN RowWithSlopes(const Inner& values, const Inner& slopes)
      : values_(values), slopes_(slopes) {}
  ONEOP_FN RowWithSlopes(const Inner& slopes, const Caller& caller)
      : values_(slopes), slopes_(slopes), caller_(&caller) {}

  ONEOP_FN bool present() const { return values_.present(); }
  ONEOP_FN int64_t size() const { return values_.size(); }
  ONEOP_FN const Inner& values() const { return values_; }

 protected:
  Inner values_, slopes_;
  const Caller* caller_ = nullptr;  // of an output
};

}  // namespace detail

template <class X>
struct View<const detail::Tangent<X, X>> : detail::WithSlopes<In<X>> {
  using detail::WithSlopes<In<X>>::WithSlopes;
};

template <class X>
struct View<detail::Tangent<X, X>> : detail::SlopesOut<Out<X>> {
  using detail::SlopesOut<Out<X>>::SlopesOut;
};

template <class X>
class SumOut<detail::Tangent<X, X>> : public detail::SlopesOut<SumOut<X>> {
 public:
  using detail::SlopesOut<SumOut<X>>::SlopesOut;
};

template <class X>
class RowIn<detail::Tangent<X, X>> : public detail::RowWithSlopes<RowIn<X>> {
 public:
  using detail::RowWithSlopes<RowIn<X>>::RowWithSlopes;

  template <class Column>
  ONEOP_FN auto operator[](Column column) const {
    return detail::tangent(this->values_[column], this->slopes_[column]);
  }
};

template <class X>
class PerRowIn<detail::Tangent<X, X>> : public detail::RowWithSlopes<PerRowIn<X>> {
 public:
  using detail::RowWithSlopes<PerRowIn<X>>::RowWithSlopes;

  ONEOP_FN auto get() const { return detail::tangent(this->values_.get(), this->slopes_.get()); }
};

template <class X>
class RowOut<detail::Tangent<X, X>> : public detail::RowWithSlopes<RowOut<X>> {
 public:
  using detail::RowWithSlopes<RowOut<X>>::RowWithSlopes;

  template <class Column>
  ONEOP_FN auto operator[](Column column) const {
    return detail::SlopeElement<decltype(this->slopes_[column])>{this->slopes_[column],
                                                                 this->caller_->muted};
  }
};

template <class X>
class PerRowOut<detail::Tangent<X, X>> : public detail::RowWithSlopes<PerRowOut<X>> {
 public:
  using detail::RowWithSlopes<PerRowOut<X>>::RowWithSlopes;

  template <class V>
  ONEOP_FN void set(const V& value) const {
    this->slopes_.set(detail::slope_of(value));
  }
};

template <class X>
class SumOfRows<detail::Tangent<X, X>> : public detail::RowWithSlopes<SumOfRows<X>> {
 public:
  using detail::RowWithSlopes<SumOfRows<X>>::RowWithSlopes;

  template <class Column, class V>
  ONEOP_FN void add(Column column, const V& value) const {
    if (!this->caller_->muted) this->slopes_.add(column, detail::slope_of(value));
  }
};

}  // namespace oneop
