// The floating-point types of 16 and 8 bits. Tensors store them, and kernels compute in float.
//
// Their conversions round to even and have no branches, so loops over them vectorise.
#pragma once

#include <oneop/config.h>

#include <cstdint>
#include <cstring>
#include <type_traits>

namespace oneop {

template <class To, class From>
ONEOP_FN To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), static_cast<const void*>(&from), sizeof(To));
  return to;
}

namespace detail {

// A sign, an exponent, and kDigits bits of fraction, in kWidth bits. Codes from kFirstSpecial on
// are infinity or NaN. A number too large for any code becomes kOverflow.
template <int kWidth, int kDigits, uint32_t kFirstSpecial, uint32_t kOverflow, uint32_t kNan>
struct FloatFormat {
  static constexpr int kDropped = 23 - kDigits;  // of a float's digits
  static constexpr int kBias = (1 << (kWidth - kDigits - 2)) - 1;
  // These three are the bits of floats.
  static constexpr int32_t kRebias = (127 - kBias) << 23;
  static constexpr int32_t kLeastNormal = kRebias + (1 << 23);
  static constexpr int32_t kCeiling = kRebias + int32_t{kOverflow << kDropped};

  static ONEOP_FN uint32_t encode(float value) {
    const uint32_t sign = bit_cast<uint32_t>(value) & 0x80000000U;
    const auto given = static_cast<int32_t>(bit_cast<uint32_t>(value) ^ sign);
    const int32_t size = given < kCeiling ? given : kCeiling;
    // Adding 2^kDropped times its power of two makes the hardware round to the digits that stay.
    const int32_t power = (size > kLeastNormal ? size : kLeastNormal) & 0x7F800000;
    const auto sum =
        bit_cast<int32_t>(bit_cast<float>(size) + bit_cast<float>(power + (kDropped << 23)));
    const int32_t code = (sum & ((4 << kDigits) - 1)) + ((power - kLeastNormal) >> kDropped);
    const auto nan = static_cast<uint32_t>((0x7F800000 - given) >> 31) & kNan;
    return static_cast<uint32_t>(code) | nan | sign >> (32 - kWidth);
  }

  static ONEOP_FN float decode(uint32_t code) {
    const auto sign = static_cast<int32_t>(code << (32 - kWidth)) & INT32_MIN;
    const auto size = static_cast<int32_t>((code & ((1U << (kWidth - 1)) - 1)) << kDropped);
    const int32_t special = ((int32_t{kFirstSpecial << kDropped} - 1 - size) >> 31) & 0x7F800000;
    // Each reading is too large where the other is right.
    const int32_t normal = size + kRebias;
    const auto subnormal = bit_cast<int32_t>(bit_cast<float>(size + kLeastNormal) -
                                             bit_cast<float>(int32_t{kLeastNormal}));
    return bit_cast<float>((subnormal < normal ? subnormal : normal) | special | sign);
  }
};

}  // namespace detail

// IEEE binary16.
struct Half {
  using Format = detail::FloatFormat<16, 10, 0x7C00, 0x7C00, 0x7E00>;

  uint16_t bits;

  Half() = default;

  ONEOP_FN Half(float value) {
#ifdef __CUDA_ARCH__
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
    bits = static_cast<uint16_t>(Format::encode(value));
#endif
  }

  ONEOP_FN operator float() const {
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    return Format::decode(bits);
#endif
  }
};

// The upper half of a float.
struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;

  ONEOP_FN BFloat16(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
    const auto whole = bit_cast<uint32_t>(value);
    const uint32_t rounded = whole + 0x7FFFU + ((whole >> 16) & 1U);
    const bool nan = value != value;  // NOLINT(misc-redundant-expression)
    bits = static_cast<uint16_t>((nan ? 0x7FC00000U : rounded) >> 16);
#endif
  }

  ONEOP_FN operator float() const { return bit_cast<float>(uint32_t{bits} << 16); }
};

// PyTorch's float8_e4m3fn. It has no infinity, so all that is beyond 448 becomes 448.
struct Float8E4M3 {
  using Format = detail::FloatFormat<8, 3, 0x7F, 0x7E, 0x7F>;

  uint8_t bits;

  Float8E4M3() = default;
  ONEOP_FN Float8E4M3(float value) : bits(static_cast<uint8_t>(Format::encode(value))) {}
  ONEOP_FN operator float() const { return Format::decode(bits); }
};

// The upper half of a Half. It reaches 57344, and overflows to infinity.
struct Float8E5M2 {
  using Format = detail::FloatFormat<8, 2, 0x7C, 0x7C, 0x7F>;

  uint8_t bits;

  Float8E5M2() = default;
  ONEOP_FN Float8E5M2(float value) : bits(static_cast<uint8_t>(Format::encode(value))) {}
  ONEOP_FN operator float() const { return Format::decode(bits); }
};

template <class T>
constexpr bool is_half = std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;
template <class T>
constexpr bool is_float8 = std::is_same_v<T, Float8E4M3> || std::is_same_v<T, Float8E5M2>;
template <class T>
constexpr bool is_narrow_float = is_half<T> || is_float8<T>;

namespace detail {
template <class T>
ONEOP_FN void refuse_accumulating_in() {
  static_assert(!is_narrow_float<T>,
                "oneop: a half type would round after every step. Accumulate in a "
                "oneop::Compute<T> and assign it once, or take the output as oneop::SumOut<T>");
}
}  // namespace detail

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ONEOP_REFUSE(op)                                                     \
  template <class T, class X, std::enable_if_t<is_narrow_float<T>, int> = 0> \
  ONEOP_FN T& operator op(T& narrow, const X& /*value*/) {                   \
    detail::refuse_accumulating_in<T>();                                     \
    return narrow;                                                           \
  }
ONEOP_REFUSE(+=)
ONEOP_REFUSE(-=)
ONEOP_REFUSE(*=)
ONEOP_REFUSE(/=)
#undef ONEOP_REFUSE
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace oneop
