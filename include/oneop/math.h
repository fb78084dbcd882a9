// Functions of one element that work on the CPU and the GPU.
//
// On the CPU, float's exp, expm1, tanh and sigmoid have no branches or library calls, so that loops
// over them vectorise. They are within 4 units in the last place.
#pragma once

#include <oneop/dtype.h>

#include <cmath>

namespace oneop {

using std::abs;
using std::ceil;
using std::cos;
using std::erf;
using std::floor;
using std::log;
using std::log1p;
using std::pow;
using std::sin;
using std::sqrt;

// Both return `a` when either operand is NaN.
template <class T>
ONEOP_FN constexpr T min(T a, T b) {
  return b < a ? b : a;
}
template <class T>
ONEOP_FN constexpr T max(T a, T b) {
  return a < b ? b : a;
}

template <class T>
ONEOP_FN constexpr T clamp(T x, T low, T high) {
  return min(max(x, low), high);
}

template <class T>
ONEOP_FN bool is_finite(T x) {
  return x - x == T(0);  // NOLINT(misc-redundant-expression): NaN for infinity and NaN
}

// For a count that is not negative and a positive step.
ONEOP_FN constexpr int64_t ceil_div(int64_t count, int64_t step) {
  return (count + step - 1) / step;
}

ONEOP_FN double exp(double x) { return std::exp(x); }
ONEOP_FN double expm1(double x) { return std::expm1(x); }
ONEOP_FN double tanh(double x) { return std::tanh(x); }

#ifdef __CUDA_ARCH__
ONEOP_FN float exp(float x) { return ::expf(x); }
ONEOP_FN float expm1(float x) { return ::expm1f(x); }
ONEOP_FN float tanh(float x) { return ::tanhf(x); }
#else
namespace detail {

// e^x = (1 + fraction) * low * high. Two powers of two reach subnormal and infinite results.
struct Exponential {
  float fraction, low, high;
};

ONEOP_FN Exponential exponential(float x) {
  x = clamp(x, -104.0F, 89.0F);
  constexpr float kRounder = 0x1.8p23F;  // the sum holds round(x / ln 2) in its lowest bits
  const float shifted = x * 1.44269504F + kRounder;
  const float n = shifted - kRounder;
  const float r = (x - n * 0.693359375F) + n * 2.12194440e-4F;  // ln 2 in two parts
  const float r2 = r * r;
  const float series = (1.0F / 2 + r * (1.0F / 6)) + r2 * ((1.0F / 24 + r * (1.0F / 120)) +
                                                           r2 * (1.0F / 720 + r * (1.0F / 5040)));
  const uint32_t biased = bit_cast<uint32_t>(shifted) - bit_cast<uint32_t>(kRounder) + 254U;
  return {r + r2 * series, bit_cast<float>((biased >> 1) << 23),
          bit_cast<float>((biased - (biased >> 1)) << 23)};
}

}  // namespace detail

ONEOP_FN float exp(float x) {
  const detail::Exponential e = detail::exponential(x);
  return (1 + e.fraction) * e.low * e.high;
}

ONEOP_FN float expm1(float x) {
  const detail::Exponential e = detail::exponential(x);
  const float scale = e.low * e.high;
  return x > 80 ? (1 + e.fraction) * e.low * e.high : e.fraction * scale + (scale - 1);
}

ONEOP_FN float tanh(float x) {
  const float t = expm1(-2 * std::abs(x));
  return std::copysign(t / (t + 2), x);
}
#endif

template <class T>
ONEOP_FN T sigmoid(T x) {
  return 1 / (1 + exp(-x));
}

// Adds to *target atomically. Floating-point sums made this way depend on the order of arrival, so
// an operator that makes them must declare itself nondeterministic.
template <class T>
ONEOP_FN void atomic_add(T* target, T value) {
  static_assert(sizeof(T) >= 4, "oneop: accumulate in a 32-bit or 64-bit type");
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, int64_t>) {
    atomicAdd(reinterpret_cast<unsigned long long*>(target), value);
  } else {
    atomicAdd(target, value);
  }
#else
  T seen;
  T sum;
  __atomic_load(target, &seen, __ATOMIC_RELAXED);
  do {
    sum = seen + value;
  } while (
      !__atomic_compare_exchange(target, &seen, &sum, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
#endif
}

// Raises *target to `value`, atomically.
ONEOP_FN void atomic_max(int64_t* target, int64_t value) {  // NOLINT(*-non-const-parameter)
#ifdef __CUDA_ARCH__
  atomicMax(reinterpret_cast<long long*>(target), value);
#else
  int64_t seen = __atomic_load_n(target, __ATOMIC_RELAXED);
  while (seen < value && !__atomic_compare_exchange_n(target, &seen, value, true, __ATOMIC_RELAXED,
                                                      __ATOMIC_RELAXED)) {
  }
#endif
}

}  // namespace oneop
