// Functions of one element that work on the CPU and the GPU.
//
// On the CPU, float's exp, expm1, tanh and sigmoid have no branches or library calls, so that loops
// over them vectorise. They are within 4 units in the last place, except that sigmoid may give 0
// for a subnormal result.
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

// e^x = (1 + fraction) * 2^n, for x from -104 to 89.
struct Exponential {
  float fraction;
  uint32_t n;  // in the lowest 22 bits, as a two's complement

  ONEOP_FN explicit Exponential(float x) {
    constexpr float kRounder = 0x1.8p23F;  // the sum holds round(x / ln 2) in its lowest bits
    const float shifted = x * 1.44269504F + kRounder;
    const float whole = shifted - kRounder;
    const float r = (x - whole * 0.693359375F) + whole * 2.12194440e-4F;  // ln 2 in two parts
    const float r2 = r * r;
    // Chebyshev's approximation of (e^r - 1 - r) / r^2.
    const float series =
        (0.5F + r * 0.16666576F) + r2 * ((0.041666552F + r * 0.008363247F) + r2 * 0.0013926268F);
    fraction = r + r2 * series;
    n = bit_cast<uint32_t>(shifted);
  }
};

// From the lowest 9 bits of n, for n from -126 to 128, which gives infinity.
ONEOP_FN float power_of_two(uint32_t n) { return bit_cast<float>((n + 127U) << 23); }

}  // namespace detail

ONEOP_FN float exp(float x) {
  const detail::Exponential e(clamp(x, -104.0F, 89.0F));
  // Two factors reach subnormal results.
  const uint32_t half = e.n >> 1;
  return (1 + e.fraction) * detail::power_of_two(half) * detail::power_of_two(e.n - half);
}

ONEOP_FN float expm1(float x) {
  const detail::Exponential e(clamp(x, -30.0F, 89.0F));
  const float half = detail::power_of_two(e.n - 1);  // the whole may overflow
  return 2 * (e.fraction * half + (half - 0.5F));
}

ONEOP_FN float tanh(float x) {
  const detail::Exponential e(-2 * min(std::abs(x), 15.0F));
  const float scale = detail::power_of_two(e.n);
  const float t = e.fraction * scale + (scale - 1);
  return std::copysign(t / (t + 2), x);
}
#endif

template <class T>
ONEOP_FN T sigmoid(T x) {
#ifndef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, float>) {
    const detail::Exponential e(clamp(-x, -30.0F, 89.0F));
    return 1 / (1 + (1 + e.fraction) * detail::power_of_two(e.n));
  }
#endif
  return 1 / (1 + exp(-x));
}

// 1 / sqrt(x), within 2 units in the last place.
template <class T>
ONEOP_FN T rsqrt(T x) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, float>) return ::rsqrtf(x);
#endif
  return 1 / std::sqrt(x);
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
