// The half types, the vectorisable functions and the arithmetic of extents.
#include <gtest/gtest.h>
#include <oneop/cpu.h>
#include <oneop/math.h>
#include <oneop/shape.h>

#include <cstdlib>
#include <limits>
#include <vector>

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

template <class Fn>
void expect_close(const Fn& fn, double (*exact)(double)) {
  std::vector<float> xs = {HUGE_VALF, -HUGE_VALF, NAN};
  for (uint64_t bits = 0; bits < (uint64_t{1} << 32); bits += 40009)
    xs.push_back(bit_cast<float>(uint32_t(bits)));
  std::vector<float> ys(xs.size());
  vectorized([&] {
    for (size_t i = 0; i < xs.size(); ++i) ys[i] = fn(xs[i]);
  });
  for (size_t i = 0; i < xs.size(); ++i) {
    const auto expected = static_cast<float>(exact(xs[i]));
    if (ys[i] == expected || (std::isnan(ys[i]) && std::isnan(expected))) continue;
    const float unit = std::nextafter(abs(expected), HUGE_VALF) - abs(expected);
    ASSERT_LE(abs(ys[i] - expected), max(4 * unit, std::numeric_limits<float>::min())) << xs[i];
  }
}

TEST(Numbers, Functions) {
  expect_close([](float x) { return oneop::exp(x); }, std::exp);
  expect_close([](float x) { return oneop::expm1(x); }, std::expm1);
  expect_close([](float x) { return oneop::tanh(x); }, std::tanh);
  expect_close([](float x) { return sigmoid(x); }, [](double x) { return 1 / (1 + std::exp(-x)); });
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
