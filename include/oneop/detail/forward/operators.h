// Makes the tangent operator of a twice_differentiable() one.
//
// It takes the forward's inputs and then their slopes, and gives its outputs' slopes. It is an
// operator like any other, so its own backward is derived in the usual way.
#pragma once

#include <oneop/detail/adapter.h>
#include <oneop/detail/forward/scans.h>
#include <oneop/detail/forward/tensors.h>

#include <tuple>

namespace oneop::detail {

template <size_t kPlace, class First, class... Rest>
ONEOP_FN const auto& nth([[maybe_unused]] const First& first,
                         [[maybe_unused]] const Rest&... rest) {
  if constexpr (kPlace == 0) {
    return first;
  } else {
    return nth<kPlace - 1>(rest...);
  }
}

template <class... Parameters>
std::tuple<Parameters...> as_tuple(List<Parameters...> tensors);

// The type as which the kernel takes tensor n.
template <class Op, class T, size_t kNumber>
using ParameterOf =
    std::tuple_element_t<kNumber,
                         decltype(as_tuple(TensorsOf<decltype(portable_kernel<Op, T>())>{}))>;

// Where the forward's tensors are among the tangent operator's.
template <class Tensors>
struct TangentOrder;

template <class... Parameters>
struct TangentOrder<List<Parameters...>> {
  static constexpr size_t kCount = sizeof...(Parameters);
  static constexpr bool kTracked[] = {is_tracked<Parameters>...};

  static constexpr size_t inputs() {
    size_t count = 0;
    (void)((is_writable<Parameters> || (++count, false)) || ...);
    return count;
  }
  // Those of input n, or for an output its own place.
  static constexpr size_t slopes_at(size_t n) {
    size_t place = max(n, inputs());
    for (size_t k = 0; k < min(n, inputs()); ++k) place += kTracked[k] ? 1 : 0;
    return place;
  }
  // The forward's tensor that has the same type.
  static constexpr size_t like(size_t place) {
    size_t n = 0;
    while (place >= inputs() && (slopes_at(n) != place || (n < inputs() && !kTracked[n]))) ++n;
    return place < inputs() ? place : n;
  }

  template <size_t... kPlace>
  static std::index_sequence<like(kPlace)...> all(std::index_sequence<kPlace...> places);
};

template <class Op>
using OrderOf = TangentOrder<TensorsOf<decltype(portable_kernel<Op, Variable<float>>())>>;

// What the forward's kernel gets for tensor n.
template <class Op, class T, size_t kNumber, class... Tensors>
ONEOP_FN auto paired([[maybe_unused]] const Caller& caller, const Tensors&... tensors) {
  using Order = OrderOf<Op>;
  using Parameter = ParameterOf<Op, Tangent<T, T>, kNumber>;
  constexpr bool kInput = kNumber < Order::inputs();
  constexpr size_t kSlopes = Order::slopes_at(kNumber);
  if constexpr (!Order::kTracked[kNumber]) {
    return nth<(kInput ? kNumber : kSlopes)>(tensors...);
  } else if constexpr (kInput) {
    return Parameter(nth<kNumber>(tensors...), nth<kSlopes>(tensors...));
  } else {
    return Parameter(nth<kSlopes>(tensors...), caller);
  }
}

// Attributes lie where they do in the forward's struct.
template <class Op>
struct Wrapping {
  using Types = typename TypesOf<Op>::Set;

  Op forward;
};

template <class Position, class Lane>
using WithLane = std::conditional_t<
    std::is_same_v<Position, AnyLane>, Lane,
    std::conditional_t<std::is_same_v<Position, Team<AnyLane>>, Team<Lane>, Position>>;

template <class Op, class Position, class Numbers, class Taken>
struct TangentOfLoops;

template <class Op, class... Position, size_t... kNumber, size_t... kTaken>
struct TangentOfLoops<Op, List<Position...>, std::index_sequence<kNumber...>,
                      std::index_sequence<kTaken...>> : Wrapping<Op> {
  static constexpr int kInnerRank = inner_rank<Op>;

  template <class T, class Lane = AnyLane>
  ONEOP_FN void at(const WithLane<Position, Lane>&... position,
                   const ParameterOf<Op, T, kTaken>&... tensors) const {
    using Form = PositionTraits<Position...>;
    const Caller unmuted{false};
    const Caller* caller = &unmuted;
    if constexpr (Form::kTeam) caller = &nth<0>(position...).caller();
    if constexpr (Form::kTeam || Form::kLaneAxis >= 0) {
      this->forward.template at<Tangent<T, T>, Lane>(
          position..., paired<Op, T, kNumber>(*caller, tensors...)...);
    } else {
      this->forward.template at<Tangent<T, T>>(position...,
                                               paired<Op, T, kNumber>(*caller, tensors...)...);
    }
  }
};

template <class Op, size_t... kNumber, size_t... kTaken>
struct TangentOfLoops<Op, List<Row>, std::index_sequence<kNumber...>,
                      std::index_sequence<kTaken...>> : Wrapping<Op> {
  template <class T>
  ONEOP_FN void row(const Row& given, const ParameterOf<Op, T, kTaken>&... tensors) const {
    Caller own{false};
    Caller& caller = is_traced<T> ? *given.frame() : own;
    this->forward.template row<Tangent<T, T>>(given.derived(caller, given.frame()),
                                              paired<Op, T, kNumber>(caller, tensors...)...);
  }
};

template <class T, size_t>
using Repeated = T;

template <class Op, class Inputs>
struct TangentOfElement;

template <class Op, size_t... I>
struct TangentOfElement<Op, std::index_sequence<I...>> : Wrapping<Op> {
  static constexpr int kOutputs = kElementOutputs<Op, float>;

  template <class T>
  ONEOP_FN Values<T, kOutputs> element(Repeated<T, I>... x, Repeated<T, I>... slope) const {
    using Number = Dual<T, sizeof...(I)>;
    const auto y = as_values<Number>(this->forward.element(Number::input(x, I)...));
    Values<T, kOutputs> slopes;
    unrolled<kOutputs>([&](int k) {
      slopes[k] = (along(slope, y[k].depends[I] != 0 ? y[k].slopes[I] : T(0)) + ...);
    });
    return slopes;
  }
};

template <class Op>
auto* tangent_operator() {
  if constexpr (has_element<Op, float>) {
    using Inputs = std::make_index_sequence<kElementInputs<Op, float>>;
    return static_cast<TangentOfElement<Op, Inputs>*>(nullptr);
  } else {
    using Order = OrderOf<Op>;
    using Taken = decltype(Order::all(std::make_index_sequence<Order::slopes_at(Order::kCount)>{}));
    using Position = PositionOf<decltype(portable_kernel<Op, float>())>;
    using Numbers = std::make_index_sequence<Order::kCount>;
    return static_cast<TangentOfLoops<Op, Position, Numbers, Taken>*>(nullptr);
  }
}

// The core has declared its arguments.
template <class Op>
void define_tangent(Definition& definition) {
  using Own = std::remove_pointer_t<decltype(tangent_operator<Op>())>;
  Adapter<Own>::define_members(definition);
  Derived<Own, typename Own::Types>::define(definition);
}

}  // namespace oneop::detail
