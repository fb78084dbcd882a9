// The types of the values that differ between a kernel's lanes. varying.h has their operators.
//
// A Pack holds a number for each lane, and a Mask a truth. A Ramp is a coordinate that rises evenly
// from lane to lane. It needs no register, and tells a read that its elements may be neighbours.
//
// At the end of an axis only the first `live` lanes stand for anything. Each value carries that
// count, so that the other lanes never touch memory. Where nothing asks, the compiler drops it.
#pragma once

#include <oneop/detail/targets.h>
#include <oneop/math.h>

namespace oneop {

// The base of all three. It lets a call such as exp(x) find oneop's functions.
struct DiffersBetweenLanes {
  template <class T, std::enable_if_t<std::is_arithmetic_v<T> || is_narrow_float<T>, int> = 0>
  ONEOP_FN operator T() const {
    static_assert(!std::is_same_v<T, bool>,
                  "oneop: a value that differs between lanes cannot steer an if, a ?: or a loop. "
                  "Choose with oneop::where(condition, a, b), and read with or_zero()");
    static_assert(
        std::is_same_v<T, bool>,
        "oneop: a value that differs between lanes does not fit in one number, such as a float, a "
        "count or an element with no Lane. Keep it in an auto or a oneop::Varying<T, Lane>, and "
        "convert it with oneop::cast<T>(x). A team's step takes a Lane");
    return T();
  }
};

namespace detail {

template <class T>
constexpr T kLargest = std::numeric_limits<T>::max();

// What each lane of an X holds, after C++'s promotions. It is ill-formed if that is no number.
template <class X, class = void>
struct LaneTraits {};
template <class X>
struct LaneTraits<X, std::enable_if_t<std::is_arithmetic_v<Compute<X>>>> {
  using Number = decltype(+Compute<X>());
};
template <class X>
struct LaneTraits<X, std::enable_if_t<std::is_enum_v<X> && std::is_convertible_v<X, int64_t>>> {
  using Number = decltype(+std::declval<X>());
};
template <class X>
struct LaneTraits<X, std::enable_if_t<varies<X>>> {
  using Number = typename X::Number;
  using Target = typename X::Target;
};
template <class X>
using NumberOf = typename LaneTraits<X>::Number;

template <class... Xs>
struct FirstTarget {};
template <class X, class... Rest>
struct FirstTarget<X, Rest...>
    : std::conditional_t<varies<X>, LaneTraits<X>, FirstTarget<Rest...>> {};
// It is ill-formed unless one of them varies.
template <class... Xs>
using TargetOf = typename FirstTarget<Xs...>::Target;

// The fewest live lanes that any of them has.
template <class Target, class... Xs>
ONEOP_FN int live_in(const Xs&... values) {
  int live = Target::kLanes;
  const auto lower = [&](const auto& value) {
    if constexpr (varies<std::decay_t<decltype(value)>>) live = min(live, value.live);
  };
  (lower(values), ...);
  return live;
}

// A set of lanes, as bits: the first `count`, which is at most 32.
ONEOP_FN uint32_t first_lanes(int count) { return static_cast<uint32_t>((1ULL << count) - 1); }

// What an Integer becomes for a number beyond its range. It is safe to add a little to.
template <class Integer>
constexpr Integer kFarOutside = kLargest<Integer> - 127;

// static_cast, but defined for every number. One that an integer cannot hold keeps its sign, and
// NaN counts as negative.
template <class To, class From>
ONEOP_FN To converted(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && sizeof(To) >= 4) {
    using Limits = std::numeric_limits<To>;
    constexpr To kHigh = kFarOutside<To>, kLow = Limits::is_signed ? 0 - kHigh : kHigh;
    const bool fits = value > From(Limits::lowest()) - 1 && value < From(kLargest<To>) + 1;
    return static_cast<To>(fits ? value : From(0)) | (fits ? To(0) : value > 0 ? kHigh : kLow);
  } else {
    return static_cast<To>(value);
  }
}

// The lanes of a value in memory, for a loop over them.
template <class T, int kLanes>
struct alignas(sizeof(T) * kLanes < 64 ? sizeof(T) * kLanes : 64) LaneArray {
  T at[kLanes];

  ONEOP_FN T operator[](int lane) const { return at[lane]; }
};

template <class T, class Machine>
struct Pack;

// Calls a function of numbers in each lane. The compiler turns this fixed loop into vector code,
// with the bits that the function gives on its own.
template <class Result, class Target, class Fn, class... Arrays>
ONEOP_FN Pack<Result, Target> in_each_lane(int live, const Fn& fn, const Arrays&... arrays) {
  LaneArray<Result, Target::kLanes> results;
  ONEOP_VECTOR
  for (int lane = 0; lane < Target::kLanes; ++lane) results.at[lane] = fn(arrays[lane]...);
  return Pack<Result, Target>::from(results.at, live);
}

template <class T, class Machine>
struct Pack : DiffersBetweenLanes {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) >= 4);

  using Number = T;
  using Target = Machine;
  using Register = typename Target::template Register<T>;
  static constexpr int kWidth = sizeof(Register) / sizeof(T);  // NOLINT(bugprone-sizeof-expression)
  static constexpr int kParts = Target::kLanes / kWidth;

  alignas(sizeof(Register)) Register parts[kParts];
  ONEOP_IN_REGISTERS int live = Target::kLanes;

  ONEOP_FN Pack() : Pack(T(0)) {}

  // Register by register, since a compiler may leave a copy of the whole struct in memory.
  ONEOP_FN Pack(const Pack& other) : DiffersBetweenLanes() { *this = other; }
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment)
  ONEOP_FN Pack& operator=(const Pack& other) {
    unrolled<kParts>([&](int k) { parts[k] = other.parts[k]; });
    live = other.live;
    return *this;
  }

  // Any number or varying value converts, as numbers do among themselves.
  template <class X, class = NumberOf<X>>
  ONEOP_FN Pack(const X& value) {
    if constexpr (std::is_base_of_v<Pack, X>) {
      *this = static_cast<const Pack&>(value);
    } else if constexpr (varies<X>) {
      static_assert(std::is_same_v<typename X::Target, Target>,
                    "oneop: a value that differs between lanes does not fit in one number. Write "
                    "it at the Lane's coordinate, or add it to a oneop::SumOut<T>");
      *this = value.template as<T>();
    } else {
      Register same;
      Target::broadcast(same, converted<T>(+value));
      unrolled<kParts>([&](int k) { parts[k] = same; });
    }
  }

  // Calls fn(part, k) to set each register.
  template <class Fn>
  static ONEOP_FN Pack make(int live_lanes, const Fn& fn) {
    Pack result;
    unrolled<kParts>([&](int k) {
      Register part;  // an operand of assembly would keep the whole struct in memory
      fn(part, k);
      result.parts[k] = part;
    });
    result.live = live_lanes;
    return result;
  }

  static ONEOP_FN Pack from(const T* lanes, int live_lanes) {
    return make(live_lanes, [&](Register& part, int k) {
      Register loaded;
      memcpy(&loaded, lanes + k * kWidth, sizeof loaded);
      part = loaded;
    });
  }

  ONEOP_FN void copy_to(T* lanes) const {
    unrolled<kParts>([&](int k) {
      const Register part = parts[k];
      memcpy(lanes + k * kWidth, &part, sizeof part);
    });
  }

  ONEOP_FN LaneArray<T, Target::kLanes> lanes() const {
    LaneArray<T, Target::kLanes> array;
    copy_to(array.at);
    return array;
  }

  // 0, 1, 2 and so on.
  static ONEOP_FN Pack counting() { return counting(std::make_index_sequence<Target::kLanes>{}); }

  template <class To>
  ONEOP_FN Pack<To, Target> as() const {
    if constexpr (std::is_same_v<To, T>) {
      return *this;
    } else {
      return in_each_lane<To, Target>(live, [](T x) { return converted<To>(x); }, lanes());
    }
  }

 private:
  template <size_t... kLane>
  static ONEOP_FN Pack counting(std::index_sequence<kLane...>) {
    if constexpr (sizeof...(kLane) == 1) {
      return Pack();
    } else {
      static constexpr T kNumbers[] = {T(kLane)...};
      return from(kNumbers, Target::kLanes);
    }
  }
};

// The integer with T's size.
template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 8, int64_t, int32_t>;

// What a comparison gives. Its lanes are as wide as the operands', with all their bits set or none.
template <class Bits, class Machine>
struct Mask : DiffersBetweenLanes {
  using Number = int;
  using Target = Machine;

  Pack<Bits, Target> set;
  int live = Target::kLanes;

  ONEOP_FN Mask(bool holds = false) : set(-Bits(holds)) {}
  ONEOP_FN Mask(const Pack<Bits, Target>& lanes, int live_lanes) : set(lanes), live(live_lanes) {}
  template <class Other>
  ONEOP_FN Mask(const Mask<Other, Target>& other) : set(other.set), live(other.live) {}

  // The lanes in which it holds, dead or live.
  ONEOP_FN uint32_t bits() const {
    using Narrow = Pack<int32_t, Target>;
    const Narrow narrow(set);
    uint32_t result = 0;
    unrolled<Narrow::kParts>(
        [&](int k) { result |= Target::bits(narrow.parts[k]) << (k * Narrow::kWidth); });
    return result;
  }

  template <class To>
  ONEOP_FN Pack<To, Target> as() const {
    return decltype(set)::make(live, [&](auto& part, int k) { part = -set.parts[k]; });
  }
};

// The step of a kUnit one is 1, as that of a kernel's Lane is.
template <class Machine, bool kUnit>
struct Ramp : DiffersBetweenLanes {
  using Number = int64_t;
  using Target = Machine;

  int64_t first;
  int64_t step;
  ONEOP_IN_REGISTERS int live;

  ONEOP_FN Ramp(int64_t start, int64_t distance, int live_lanes)
      : first(start), step(distance), live(live_lanes) {}

  ONEOP_FN int64_t rise() const { return kUnit ? 1 : step; }
  ONEOP_FN int64_t operator[](int lane) const { return first + lane * rise(); }
  ONEOP_FN const Ramp& lanes() const { return *this; }

  template <class To>
  ONEOP_FN Pack<To, Target> as() const {
    if constexpr (Target::kLanes == 1) {
      return Pack<To, Target>(first);
    } else if constexpr (std::is_integral_v<To>) {
      return in<To>();
    } else {
      // Few processors convert a vector of 64-bit integers.
      constexpr int64_t kSmall = 1 << 25;
      const bool small = abs(first) < kSmall * kMostLanes && abs(rise()) < kSmall;
      return small ? Pack<To, Target>(in<int32_t>()) : Pack<To, Target>(in<int64_t>());
    }
  }

 private:
  template <class Integer>
  ONEOP_FN Pack<Integer, Target> in() const {
    using Result = Pack<Integer, Target>;
    const Result start(first), distance(rise()), number = Result::counting();
    return Result::make(live, [&](auto& part, int k) {
      part = start.parts[k] + (kUnit ? number.parts[k] : number.parts[k] * distance.parts[k]);
    });
  }
};

template <class X>
constexpr bool is_ramp = false;
template <class Target, bool kUnit>
inline constexpr bool is_ramp<Ramp<Target, kUnit>> = true;

template <class X>
constexpr bool is_mask = false;
template <class Bits, class Target>
inline constexpr bool is_mask<Mask<Bits, Target>> = true;

// An integer that all the lanes share, or that rises evenly across them. Arithmetic with an
// unsigned 64-bit number is unsigned, which a Ramp's is not.
template <class X>
constexpr bool is_affine =
    is_ramp<X> || (std::is_integral_v<X> && (std::is_signed_v<X> || sizeof(X) < 8));

template <class X>
ONEOP_FN int64_t first_of(const X& affine) {
  if constexpr (is_ramp<X>) {
    return affine.first;
  } else {
    return static_cast<int64_t>(affine);
  }
}
template <class X>
ONEOP_FN int64_t step_of([[maybe_unused]] const X& affine) {
  if constexpr (is_ramp<X>) {
    return affine.rise();
  } else {
    return 0;
  }
}

// What a kernel's template parameter Lane is.
template <class Target>
using LaneOf = Ramp<Target, true>;

}  // namespace detail
}  // namespace oneop
