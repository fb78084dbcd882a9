// Makes a kernel's arguments from a call's tensors.
#pragma once

#include <oneop/detail/members.h>
#include <oneop/detail/plan.h>

#include <utility>

namespace oneop::detail {

template <class Parameter>
Parameter convert(const Tensor& tensor) {
  static_assert(!is_summed<Parameter>,
                "oneop: only at() takes a oneop::SumOut<T>, a MaxOut<T> or a MinOut<T>");
  if constexpr (std::is_same_v<Parameter, Tensor>) {
    return tensor;
  } else if constexpr (is_scratch<Parameter>) {
    Parameter scratch;
    static_cast<Layout&>(scratch) = tensor;
    scratch.data = static_cast<decltype(scratch.data)>(tensor.data);
    return scratch;
  } else {
    static_assert(
        std::is_base_of_v<Layout, Parameter>,
        "oneop: a kernel takes each tensor as oneop::In<T>, oneop::Out<T> or oneop::Tensor");
    return tensor.as<std::remove_pointer_t<decltype(Parameter::data)>>();
  }
}

// On a GPU each call has its own scratch.
struct NumberedCaller : Caller {
  int64_t number;  // 0 on the CPU
};

// One of the arguments of `at`. std::tuple is not trivially copyable, so it cannot hold them. In
// argument(), `all` derives from each of them.
template <size_t I, class Parameter, class = void>
struct Argument {
  Parameter view;

  explicit Argument(const Tensor& tensor) : view(convert<Parameter>(tensor)) {}
  template <class All>
  ONEOP_FN const Parameter& argument(const Caller& /*caller*/, const All& /*all*/) const {
    return view;
  }
};

template <size_t I, class T>
struct Argument<I, SumOut<T>> {
  View<Compute<T>> view;

  explicit Argument(const Tensor& totals) : view(totals.as<Compute<T>>()) {}
  template <class All>
  ONEOP_FN SumOut<T> argument(const Caller& caller, const All& /*all*/) const {
    return {view, caller};
  }
};

template <size_t I>
struct Argument<I, Winners> {
  View<int64_t> view;

  explicit Argument(const Tensor& tensor) : view(tensor.as<int64_t>()) {}
  template <class All>
  ONEOP_FN Winners argument(const Caller& /*caller*/, const All& /*all*/) const {
    return {view};
  }
};

template <size_t I>
ONEOP_FN const View<int64_t>& winners_at(const Argument<I, Winners>& winners) {
  return winners.view;
}

template <size_t I, template <class> class Holder, class T>
struct Argument<I, Holder<T>, std::enable_if_t<is_extreme<Holder<T>>>> {
  View<T> view;

  explicit Argument(const Tensor& best) : view(best.as<T>()) {}
  template <class All>
  ONEOP_FN Holder<T> argument(const Caller& caller, const All& all) const {
    return {view, winners_at<I + 1>(all), caller};
  }
};

template <size_t I, class T>
struct Argument<I, Scratch<T>> {
  Scratch<T> view;
  int64_t count;

  explicit Argument(const Tensor& tensor)
      : view(convert<Scratch<T>>(tensor)), count(tensor.count()) {}
  template <class All>
  ONEOP_FN Scratch<T> argument(const NumberedCaller& caller, const All& /*all*/) const {
    Scratch<T> own = view;
    own.data += caller.number * count;
    return own;
  }
};

// The operator with its tensors, ready to be called at any position.
template <class Op, class T, class Sequence, class... Parameters>
struct Bound;

template <class Op, class T, size_t... I, class... Parameters>
struct Bound<Op, T, std::index_sequence<I...>, Parameters...> : Argument<I, Parameters>... {
  using Tensors = ScratchOf<Parameters...>;

  // Sets of tensors, as bits. kMain is the first input with the outputs.
  static constexpr uint64_t kSummed = ((uint64_t{is_summed<Parameters>} << I) | ...);
  static constexpr uint64_t kExtremes = ((uint64_t{is_extreme<Parameters>} << I) | ...);
  static constexpr uint64_t kWinners = ((uint64_t{is_winners<Parameters>} << I) | ...);
  static constexpr uint64_t kEvery = ((uint64_t{1} << I) | ...);
  static constexpr uint64_t kMain = 1U | ((uint64_t{is_writable<Parameters>} << I) | ...);
  static_assert(kWinners == kExtremes << 1,
                "oneop: after each MaxOut or MinOut, declare an int64 output of the same shape, "
                "and take it as oneop::Winners");

  Op op;

  Bound(const Op& bound, const Tensors& tensors)
      : Argument<I, Parameters>(tensors[I])..., op(bound) {}

  // A copy for one stretch. No store can alias it, so its members stay in registers.
  ONEOP_INLINE Bound for_stretch(const Stretch& stretch) const {
    Bound local = *this;
    const auto move = [&](auto*& data, size_t n) {
      const size_t place = n < Tensors::kFirst ? n : n - Tensors::kFirst + Stretch::kScratch;
      data = static_cast<std::decay_t<decltype(data)>>(stretch.data[place]);
    };
    (move(static_cast<Argument<I, Parameters>&>(local).view.data, I), ...);
    return local;
  }

  template <class... Lane, class Who, class... Position>
  ONEOP_FN void call(const Who& caller, const Position&... position) const {
    if constexpr (sizeof...(Lane) == 0 && !has_at_of_one<Op, T>) {
      op.at(position..., Argument<I, Parameters>::argument(caller, *this)...);
    } else {
      op.template at<T, Lane...>(position..., Argument<I, Parameters>::argument(caller, *this)...);
    }
  }

  // After the calls, for each MaxOut and MinOut.
  void settle([[maybe_unused]] const Plan& plan) const { (settle_one<I, Parameters>(plan), ...); }
  template <size_t kPlace, class Parameter>
  void settle_one([[maybe_unused]] const Plan& plan) const {
    if constexpr (is_extreme<Parameter>) {
      const auto& values = Argument<kPlace, Parameter>::view;
      const int64_t pitch = plan.pitch(kPlace + 1);
      const typename Parameter::Result offers{values.data, winners_at<kPlace + 1>(*this).data};
      offers.settle(plan.context(), values.count(), pitch != 0 ? plan.groups() : 1, pitch);
    }
  }

  // The set of tensors whose stride is 1 on this axis.
  uint64_t dense_along(int axis) const {
    return ((uint64_t{Argument<I, Parameters>::view.strides[axis] == 1} << I) | ...);
  }
  // Tells the compiler as much.
  void assume_dense(uint64_t tensors, int axis) {
    (((tensors >> I & 1U) != 0 ? Argument<I, Parameters>::view.strides[axis] = 1 : 0), ...);
  }
};

}  // namespace oneop::detail
