// The errors that math.h states, measured against the C library's functions of doubles.
//
// ONEOP_SWEEP_STEP sets the distance between the floats that it tries.
#include <gtest/gtest.h>
#include <oneop/math.h>

#include <cstdlib>
#include <random>
#include <vector>

namespace oneop {
namespace {

std::vector<float> special_values() {
  std::vector<float> values = {NAN};
  // The last three lie nearer than any others to a multiple of pi / 2.
  for (const float size :
       {0.0F,           0x1p-149F,     0x1p-127F,      0x1p-126F,      0x1p-24F, 0.5F,
        0x1.fffffep-1F, 1.0F,          0x1.000002p0F,  1.5F,           2.0F,     3.0F,
        88.7F,          103.9F,        128.0F,         0x1.000002p23F, 0x1p24F,  0x1.fffffep127F,
        HUGE_VALF,      0x1.f9cbe2p7F, 0x1.47d0fep34F, 0x1.f37c8ap95F}) {
    values.insert(values.end(), {size, -size});
  }
  return values;
}

// In units of the last place. NaN, infinity and the sign of a zero must be right.
double error_of(float found, double exact) {
  const auto rounded = static_cast<float>(exact);
  if (std::isnan(found) || std::isnan(exact))
    return std::isnan(found) == std::isnan(exact) ? 0 : HUGE_VAL;
  if (std::signbit(found) != std::signbit(exact)) return HUGE_VAL;
  if (std::isinf(rounded) || exact == 0) return found == rounded ? 0 : HUGE_VAL;
  return std::abs(found - exact) / std::ldexp(1.0, max(std::ilogb(exact), -126) - 23);
}

struct Worst {
  double error = 0;
  float x = 0, y = 0;

  template <class Fn, class Exact>
  void include(const std::vector<float>& xs, const std::vector<float>& ys, Fn fn, Exact exact) {
    std::vector<float> found(xs.size());
    vectorized([&] {
      for (size_t i = 0; i < xs.size(); ++i) found[i] = fn(xs[i], ys[i]);
    });
    for (size_t i = 0; i < xs.size(); ++i) {
      const double own = error_of(found[i], exact(double{xs[i]}, double{ys[i]}));
      if (own > error) *this = {own, xs[i], ys[i]};
    }
  }

  void expect_within(double bound) const {
    testing::Test::RecordProperty("error", std::to_string(error));
    EXPECT_LE(error, bound) << "at " << std::hexfloat << x << ", " << y;
  }
};

uint64_t sweep_step() {
  const char* given = std::getenv("ONEOP_SWEEP_STEP");
  return given == nullptr ? 20011 : std::stoull(given);
}

template <class Fn, class Exact>
void sweep(Fn fn, Exact exact, double bound) {
  Worst worst;
  std::vector<float> xs = special_values();
  const uint64_t step = sweep_step();
  for (uint64_t bits = 0; bits >> 32 == 0; xs.clear()) {
    for (; bits >> 32 == 0 && xs.size() < 65536; bits += step)
      xs.push_back(bit_cast<float>(uint32_t(bits)));
    worst.include(xs, xs, fn, exact);
  }
  worst.expect_within(bound);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SWEEP(name, exact, bound)                               \
  TEST(Math, name) {                                            \
    sweep([](float x, float /*y*/) { return oneop::name(x); },  \
          [](double x, double /*y*/) { return exact; }, bound); \
  }
// NOLINTEND(bugprone-macro-parentheses)
SWEEP(sqrt, std::sqrt(x), 0.5)
SWEEP(rsqrt, 1 / std::sqrt(x), 1.5)
SWEEP(exp, std::exp(x), 1.5)
SWEEP(exp2, std::exp2(x), 1.5)
SWEEP(log, std::log(x), 2)
SWEEP(log2, std::log2(x), 3)
SWEEP(log1p, std::log1p(x), 2)
SWEEP(sin, std::sin(x), 2)
SWEEP(cos, std::cos(x), 2)
SWEEP(erf, std::erf(x), 3)
SWEEP(expm1, std::expm1(x), 3)
SWEEP(tanh, std::tanh(x), 3)
SWEEP(sigmoid, 1 / (1 + std::exp(-x)), 3)
SWEEP(softplus, x > 40 ? x : std::log1p(std::exp(x)), 3)

// Every pair of special values, then random ones: any at all, and those that `partner` makes hard.
template <class Fn, class Exact, class Partner>
void sweep_pairs(Fn fn, Exact exact, double bound, Partner partner) {
  std::vector<float> xs;
  std::vector<float> ys;
  for (const float x : special_values()) {
    for (const float y : special_values()) xs.push_back(x), ys.push_back(y);
  }
  std::mt19937 random(
      0);  // NOLINT(*-msc32-c, *-msc51-cpp, *-random-generator-seed): it must repeat
  std::uniform_real_distribution<float> unit(-1, 1);
  const auto any = [&] { return bit_cast<float>(static_cast<uint32_t>(random())); };
  Worst worst;
  for (uint64_t round = 0; round * sweep_step() < 65536; ++round, xs.clear(), ys.clear()) {
    for (int i = 0; i < 16384; ++i) {
      xs.push_back(i % 2 == 0 ? any() : 2 * unit(random));
      ys.push_back(i % 8 == 0 ? any() : partner(xs.back(), unit(random)));
    }
    worst.include(xs, ys, fn, exact);
  }
  worst.expect_within(bound);
}

TEST(Math, pow) {
  sweep_pairs([](float x, float y) { return oneop::pow(x, y); },
              [](double x, double y) { return std::pow(x, y); }, 2,
              [](float x, float unit) {
                const float y = 150 * unit / std::log2(std::abs(x));  // the result spans all floats
                return x < 0 ? std::round(y) : y;
              });
}

// Only some compilers would see that a power is constant, and all must give the same bits.
TEST(Math, SmallPowersAreProductsWhetherConstantOrNot) {
  const volatile float one = 1;
  for (int step = -1000; step <= 1000; ++step) {
    const float x = 0.0137F * static_cast<float>(step);
    ASSERT_EQ(oneop::pow(x, one), x);
    ASSERT_EQ(oneop::pow(x, 2 * one), x * x);
    ASSERT_EQ(oneop::pow(x, 3 * one), x * x * x);
    ASSERT_EQ(oneop::pow(x, 3), x * x * x);
  }
}

TEST(Math, atan2) {
  sweep_pairs([](float y, float x) { return oneop::atan2(y, x); },
              [](double y, double x) { return std::atan2(y, x); }, 3,
              [](float y, float unit) { return 4 * y * unit; });
}

// Clang keeps that promise only from -O2, and the sanitizer builds are below it.
#if defined(__x86_64__) && !defined(__clang__)
TEST(Math, WideLoopsUseFusedMultiplyAdd) {
  bool fused = false;
  vectorized([&] { fused = detail::fuses(); });
  EXPECT_EQ(fused, instruction_set() != InstructionSet::baseline);
}
#endif

TEST(Math, LimitsAreExact) {
  std::vector<float> found = {HUGE_VALF, 0};
  vectorized([&] {
    const float far = found[0];
    const float zero = found[1];
    found = {oneop::erf(far),     oneop::tanh(far),           sigmoid(far),
             -oneop::expm1(-far), oneop::cos(zero),           oneop::exp(zero),
             2 * sigmoid(zero),   oneop::exp2(zero + 5) / 32, oneop::log2(zero + 8) / 3};
  });
  EXPECT_EQ(found, std::vector<float>(9, 1));
}

TEST(Math, FmaRoundsOnce) { EXPECT_EQ(oneop::fma(0x1.000002p0F, 0x1.fffffcp-1F, -1), -0x1p-46F); }

TEST(Math, OperandsMayDifferInType) {
  static_assert(std::is_same_v<decltype(oneop::pow(2.0F, 3)), float>);
  static_assert(std::is_same_v<decltype(oneop::sin(Half(1))), float>);
  static_assert(std::is_same_v<decltype(oneop::log(2)), double>);
  EXPECT_EQ(max(-1.5F, 0), 0);
  EXPECT_EQ(clamp(7.5F, 0, 6), 6);
  static_assert(std::is_same_v<decltype(min<float>(3, 2.0)), float>);
}

}  // namespace
}  // namespace oneop
