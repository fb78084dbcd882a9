// The half types and the arithmetic of extents.
#include <gtest/gtest.h>
#include <oneop/math.h>
#include <oneop/shape.h>

#include <vector>

#include "src/core/movers.h"

namespace oneop {
namespace {

template <class T>
float value_of(int bits) {
  return bit_cast<T>(static_cast<uint16_t>(bits));
}

// Checks every finite value against the format's definition, and every midpoint's rounding.
template <class T>
void check_format(int fraction_bits, int bias) {
  const int infinity = (2 * bias + 1) << fraction_bits;
  for (int bits = 0; bits < infinity; ++bits) {
    const auto defined = [&](int pattern) {
      const int exponent = pattern >> fraction_bits;
      const int fraction = pattern % (1 << fraction_bits) + (exponent > 0 ? 1 << fraction_bits : 0);
      return std::ldexp(fraction, max(exponent, 1) - bias - fraction_bits);
    };
    ASSERT_EQ(value_of<T>(bits), defined(bits));
    ASSERT_EQ(T(-value_of<T>(bits)).bits, bits | 0x8000);
    const auto middle = static_cast<float>((defined(bits) + defined(bits + 1)) / 2);
    ASSERT_EQ(T(middle).bits, bits + bits % 2);
    ASSERT_EQ(T(std::nextafter(middle, 0.0F)).bits, bits);
    ASSERT_EQ(T(std::nextafter(middle, HUGE_VALF)).bits, bits + 1);
  }
  EXPECT_EQ(T(HUGE_VALF).bits, infinity);
  EXPECT_EQ(value_of<T>(infinity), HUGE_VALF);
  EXPECT_TRUE(std::isnan(float(T(bit_cast<float>(0x7F800001U)))));
}

TEST(Numbers, Half) { check_format<Half>(10, 15); }
TEST(Numbers, BFloat16) { check_format<BFloat16>(7, 127); }

// The loops' own conversions must agree with those, on every pattern and between each two.
template <class T>
void check_vector_conversions() {
  constexpr int kCount = 65536;
  std::vector<T> halves(kCount);
  std::vector<float> floats(kCount);
  for (int bits = 0; bits < kCount; ++bits) halves[bits].bits = static_cast<uint16_t>(bits);
  core::loader(dtype_of<T>, DType::float32)(halves.data(), 1, floats.data(), kCount);
  for (int bits = 0; bits < kCount; ++bits) {
    const float expected = value_of<T>(bits);
    ASSERT_TRUE(std::isnan(expected) ? std::isnan(floats[bits]) : floats[bits] == expected) << bits;
    floats[bits] = expected + (value_of<T>(bits + 1) - expected) * float(bits % 7) / 6;
  }
  core::storer(dtype_of<T>, DType::float32)(halves.data(), 1, floats.data(), kCount);
  for (int i = 0; i < kCount; ++i) {
    ASSERT_TRUE(std::isnan(floats[i]) ? std::isnan(float(halves[i]))
                                      : halves[i].bits == T(floats[i]).bits)
        << i;
  }
}

TEST(Numbers, VectorConversions) {
  check_vector_conversions<Half>();
  check_vector_conversions<BFloat16>();
}

TEST(Numbers, Extents) {
  EXPECT_EQ(floor_div(Extent(-7), 2).value(), -4);
  EXPECT_EQ(ceil_div(Extent(-7), 2).value(), -3);
  EXPECT_EQ(ceil_div(Extent(7), 2).value(), 4);
  EXPECT_THROW(Extent(int64_t{1} << 62) * 2, std::invalid_argument);
  EXPECT_EQ(text(Shape{2, 1, 0}.broadcast(Shape{3, 1})), "[2, 3, 0]");
  EXPECT_THROW(Shape{2}.broadcast(Shape{3}), std::invalid_argument);
}

}  // namespace
}  // namespace oneop
