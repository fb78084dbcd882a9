// The CPU's elementary functions of floats. math.h states their errors.
//
// Each is plain arithmetic, with no table, call or branch, so the compiler vectorises it together
// with the author's formula. SLEEF's and Highway's take vectors, which a formula of scalars cannot
// pass, and a compiler vectorises no call to a vector library that stands under an `if`.
//
// The coefficients minimise the largest relative error over the range that each comment gives.
#pragma once

#include <oneop/cpu.h>
#include <oneop/dtype.h>

#include <cmath>

namespace oneop::detail::elementary {

constexpr float kRounder = 0x1.8p23F;  // x + kRounder holds round(x) in its lowest bits
constexpr float kLog2E = 1.44269504F;
constexpr float kLn2High = 0.693359375F, kLn2Low = -2.12194440e-4F;  // n * kLn2High is exact
constexpr uint32_t kSign = 0x80000000U;

ONEOP_INLINE uint32_t bits(float x) { return bit_cast<uint32_t>(x); }
ONEOP_INLINE float number(uint32_t pattern) { return bit_cast<float>(pattern); }
// For a `size` that is not negative.
ONEOP_INLINE float with_sign(float size, float of) {
  return number(bits(size) | (bits(of) & kSign));
}
// Both keep a NaN.
ONEOP_INLINE float at_least(float x, float low) { return x < low ? low : x; }
ONEOP_INLINE float at_most(float x, float high) { return x > high ? high : x; }

// a * b + c, in one instruction where there is one.
ONEOP_INLINE float mul_add(float a, float b, float c) {
  return fuses() ? __builtin_fmaf(a, b, c) : a * b + c;
}
ONEOP_INLINE double mul_add(double a, double b, double c) {
  return fuses() ? __builtin_fma(a, b, c) : a * b + c;
}

// The coefficients start with the constant.
template <class T, class... Rest>
ONEOP_INLINE T polynomial([[maybe_unused]] T x, T first, Rest... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return first;
  } else {
    return mul_add(polynomial(x, rest...), x, first);
  }
}

// e^x = e^r * 2^n. The lowest bits of `biased` hold n + bias.
struct Exponential {
  float r;     // within ln(2) / 2 of 0
  float rest;  // (e^r - 1 - r) / r^2
  uint32_t biased;

  ONEOP_INLINE Exponential(float x, float bias) {
    const float shifted = mul_add(x, kLog2E, kRounder + bias);
    const float n = shifted - (kRounder + bias);
    r = mul_add(n, -kLn2Low, mul_add(n, -kLn2High, x));
    rest = polynomial(r, 0.49999997F, 0.16666546F, 0.041667435F, 0.008366265F, 0.0013870675F);
    biased = bits(shifted);
  }

  ONEOP_INLINE float whole() const { return polynomial(r, 1.0F, 1.0F, rest); }  // e^r
  ONEOP_INLINE float fraction() const { return mul_add(r * r, rest, r); }       // e^r - 1
  ONEOP_INLINE float power() const { return number(biased << 23); }  // 2^(n + bias - 127)
};

// x * 2^n, given n + 254. Two factors reach subnormal results and infinity. At n = -254 one is 0,
// which spares the processor its slow path for underflow.
ONEOP_INLINE float scale(float x, uint32_t biased) {
  const uint32_t half = biased >> 1;
  return x * number(half << 23) * number((biased - half) << 23);
}

// (2^r - 1) / r, for r within 1/2 of 0.
ONEOP_INLINE float exp2_slope(float r) {
  return polynomial(r, 0.6931472F, 0.24022649F, 0.055503674F, 0.009618309F, 0.0013387388F,
                    0.0001538284F);
}
ONEOP_INLINE float small_exp2(float r) { return mul_add(exp2_slope(r), r, 1); }

// For x up to 89.
ONEOP_INLINE float bounded_exp(float x) {
  const Exponential e(at_least(x, -176.0F), 254);
  return scale(e.whole(), e.biased);
}

ONEOP_INLINE float exp(float x) { return bounded_exp(at_most(x, 89.0F)); }

ONEOP_INLINE float exp2(float x) {
  x = at_most(at_least(x, -254.0F), 129.0F);
  const float shifted = x + (kRounder + 254);
  return scale(small_exp2(x - (shifted - (kRounder + 254))), bits(shifted));
}

ONEOP_INLINE float expm1(float x) {
  const Exponential e(at_most(at_least(x, -30.0F), 89.0F), 126);
  const float half = e.power();  // the whole may overflow
  return std::abs(x) < 0x1p-30F ? x : 2 * mul_add(e.fraction(), half, half - 0.5F);
}

ONEOP_INLINE float tanh(float x) {
  const Exponential e(-2 * at_most(std::abs(x), 15.0F), 127);
  const float t = mul_add(e.fraction(), e.power(), e.power() - 1);
  return std::copysign(t / (t + 2), x);
}

ONEOP_INLINE float sigmoid(float x) {
  const Exponential e(-at_most(at_least(x, -120.0F), 30.0F), 127 - 64);
  return 0x1p-64F / mul_add(e.whole(), e.power(), 0x1p-64F);  // scaled, to reach subnormal results
}

ONEOP_INLINE float softplus(float x) {
  const float t = bounded_exp(-std::abs(x));  // from 0 to 1
  const float ratio = polynomial(t, 1.0F, -0.49999648F, 0.3332133F, -0.24857217F, 0.19153848F,
                                 -0.13754188F, 0.07920883F, -0.0300683F, 0.0053654225F);
  return mul_add(t, ratio, at_least(x, 0));
}

// The n for which x / 2^n lies between sqrt(1/2) and sqrt(2), times 2^23.
ONEOP_INLINE uint32_t exponent_field(float x) { return (bits(x) - 0x3F3504F3U) & 0xFF800000U; }
ONEOP_INLINE float exponent(uint32_t field) { return float(int32_t(field)) * 0x1p-23F; }

// x = (1 + fraction) * 2^n, for a positive and finite x.
struct Logarithm {
  float fraction, n;

  ONEOP_INLINE explicit Logarithm(float x) {
    const uint32_t subnormal = -uint32_t{x < 0x1p-126F};
    const float normal = x * number(bits(1.0F) + (subnormal & 23U << 23));
    const uint32_t field = exponent_field(normal);
    fraction = number(bits(normal) - field) - 1;
    n = exponent(field) - number(subnormal & bits(23.0F));
  }
};

// log(1 + f) - f, for f from sqrt(1/2) - 1 to sqrt(2) - 1.
ONEOP_INLINE float log_remainder(float f) {
  return f * f *
         polynomial(f, -0.4999999F, 0.33333948F, -0.25001782F, 0.19962135F, -0.16570063F,
                    0.14917144F, -0.1431008F, 0.08739753F);
}

// `value` if x is positive and finite, and otherwise what any logarithm gives there.
ONEOP_INLINE float or_log_limit(float value, float x) {
  const uint32_t negative = -uint32_t{x < 0};
  const uint32_t limit = bits(x == 0 ? -HUGE_VALF : x) | negative;
  return bits(x) - 1 < bits(HUGE_VALF) - 1 ? value : number(limit);
}

ONEOP_INLINE float log(float x) {
  const Logarithm l(x);
  return or_log_limit(mul_add(l.n, 0.6931472F, l.fraction + log_remainder(l.fraction)), x);
}

ONEOP_INLINE float log2(float x) {
  const Logarithm l(x);
  const float rest = log_remainder(l.fraction) * kLog2E;
  return or_log_limit(l.n + mul_add(l.fraction, kLog2E, rest), x);
}

ONEOP_INLINE float log1p(float x) {
  const uint32_t field = exponent_field(1 + x);
  // (1 + x) / 2^n - 1, in an order that loses none of x's digits. Past 2^-60, the 1 adds nothing.
  const auto bounded = int32_t(field) < 60 << 23 ? field : 60U << 23;
  const float f = number(bits(x) - field) - (1 - number(bits(1.0F) - bounded));
  const float value = mul_add(exponent(field), 0.6931472F, f + log_remainder(f));
  return or_log_limit(with_sign(std::abs(value), x), 1 + x);
}

ONEOP_INLINE float erf(float x) {
  const float size = at_most(std::abs(x), 4.0F);
  // log2(1 - erf(size)) / size, from 0 to 4.
  const float ratio = polynomial(size, -1.627907F, -0.9184447F, -0.14832157F, 0.02785221F,
                                 -0.00026511133F, -0.0018281669F, 0.0005573536F, -5.9753802e-05F);
  const float shifted = mul_add(size, ratio, kRounder + 127);
  const float r = mul_add(size, ratio, (kRounder + 127) - shifted);
  const float power = number(bits(shifted) << 23);
  return std::copysign(mul_add(r * exp2_slope(r), power, power - 1), x);
}

// x = r + quadrant * pi / 2, modulo a turn, for any float. It needs a fused multiply-add.
//
// Three divisions leave exact remainders. The first two divisors are doubles that lie within 2^-52
// of a whole number of turns, and what each divisor is off by is then put back.
struct Angle {
  float r;
  uint32_t quadrant;

  ONEOP_INLINE explicit Angle(float x) {
    constexpr double kWideRounder = 0x1.8p52;
    constexpr double kDivisors[] = {0x1.e0664dbedfec5p+85, 0x1.065c829d6873p+41,
                                    0x1.921fb54442d18p0};
    constexpr double kExcess[] = {-0x1.c0de77c1ccc58p-53, -0x1.14e87fd83e16cp-54,
                                  -0x1.1a62633145c07p-54};
    double rest = x;
    double shifted = 0;
    double quotients[3];
    ONEOP_UNROLL
    for (int i = 0; i < 3; ++i) {
      shifted = __builtin_fma(rest, 1 / kDivisors[i], kWideRounder);
      quotients[i] = shifted - kWideRounder;
      rest = __builtin_fma(quotients[i], -kDivisors[i], rest);
    }
    ONEOP_UNROLL
    for (int i = 0; i < 3; ++i) rest = __builtin_fma(quotients[i], kExcess[i], rest);
    r = static_cast<float>(rest);
    quadrant = static_cast<uint32_t>(bit_cast<uint64_t>(shifted));
  }

  // The sine, `turn` quadrants further on.
  ONEOP_INLINE float sine(uint32_t turn) const {
    const float z = r * r;  // up to (pi / 4 + 0.004)^2
    const float odd = r * polynomial(z, 1.0F, -0.16666655F, 0.0083321845F, -0.000195172F);
    const float even = polynomial(z, 1.0F, -0.5F, 0.041666646F, -0.0013887301F, 2.4430661e-05F);
    const uint32_t top = (quadrant + turn) << 30;
    const auto is_even = static_cast<uint32_t>(int32_t(top << 1) >> 31);
    return number(((bits(even) & is_even) | (bits(odd) & ~is_even)) ^ (top & kSign));
  }
};

ONEOP_INLINE float sin(float x) { return fuses() ? Angle(x).sine(0) : std::sin(x); }
ONEOP_INLINE float cos(float x) { return fuses() ? Angle(x).sine(1) : std::cos(x); }

ONEOP_INLINE float atan2(float y, float x) {
  // Floats that are not negative order like their bits, and NaN comes last.
  const uint32_t rise = bits(y) & ~kSign;
  const uint32_t run = bits(x) & ~kSign;
  const float low = number(rise < run ? rise : run);
  const float high = number(rise < run ? run : rise);
  const uint32_t equal = -uint32_t{low == high};  // for 0 / 0 and infinity / infinity
  const float t = number((bits(low / high) & ~equal) | (bits(low > 0 ? 1 : 0) & equal));
  const float rest = polynomial(t * t, -0.33333153F, 0.19993769F, -0.14211024F, 0.10665893F,
                                -0.075519934F, 0.043209426F, -0.01636652F, 0.0029203598F);
  float angle = mul_add(t * t * t, rest, t);
  angle = rise > run ? 1.57079637F - angle : angle;
  angle = int32_t(bits(x)) < 0 ? 3.14159274F - angle : angle;
  return with_sign(angle, y);
}

// 2^(y * log2(size)), with the logarithm in double precision, since y magnifies its error.
ONEOP_INLINE float positive_pow(float size, float y) {
  const Logarithm l(size);
  const double f = l.fraction;
  const double ratio = polynomial(f, 1.4426950409393933, -0.7213475252305823, 0.4808983207303495,
                                  -0.36067279768704297, 0.2885406398083706, -0.24050429787435082,
                                  0.20609651392162143, -0.17904507111363308, 0.15899617811017705,
                                  -0.15698961864716107, 0.15489121759889218, -0.08637146552933325);
  const double power = mul_add(f, ratio, double{or_log_limit(l.n, size)}) * y;
  const float rough = at_most(at_least(static_cast<float>(power), -254.0F), 254.0F);
  const float shifted = rough + (kRounder + 254);
  const auto r = static_cast<float>(power - (shifted - (kRounder + 254)));
  return scale(small_exp2(at_most(at_least(r, -1.0F), 1.0F)), bits(shifted));
}

// Powers of 1, 2 and 3 are products. Where y is such a constant the compiler drops all the rest,
// and no bit depends on whether it could.
ONEOP_INLINE float pow(float x, float y) {
  const float size = std::abs(x);
  const auto mask = [](bool holds) { return -uint32_t{holds}; };
  const uint32_t whole = mask(std::floor(y) == y);
  const uint32_t odd = whole & ~mask(std::floor(y / 2) == y / 2);
  const uint32_t undefined = mask(x < 0) & mask(size < HUGE_VALF) & ~whole;
  const uint32_t one =
      mask(y == 0) | mask(x == 1) | (mask(size == 1) & mask(std::abs(y) == HUGE_VALF));
  const uint32_t value = bits(positive_pow(size, y)) | (bits(x) & odd & kSign) | undefined;
  const uint32_t general = (value & ~one) | (bits(1.0F) & one);
  const uint32_t first = mask(y == 1), second = mask(y == 2), third = mask(y == 3);
  const uint32_t product = (bits(x) & first) | (bits(x * x) & second) | (bits(x * x * x) & third);
  return number(product | (general & ~(first | second | third)));
}

}  // namespace oneop::detail::elementary
