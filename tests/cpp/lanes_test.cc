// This processor's lanes, against the same code on plain numbers, one lane at a time.
#include <gtest/gtest.h>
#include <oneop/oneop.h>
#include <sys/mman.h>
#include <unistd.h>

#include <random>
#include <vector>

namespace oneop {
namespace {

template <class T>
View<T> line(T* data, int64_t size, int64_t stride = 1) {
  return {{1, {size}, {stride}}, data};
}

// Calls fn(Lane j) for j below `count`, as a kernel's loop does.
template <class C, class Fn>
void in_lanes(int64_t count, const Fn& fn) {
  detail::with_target<C>([&](auto target) {
    detail::Caller caller{false};
    Team<detail::LaneOf<decltype(target)>>(detail::Crew(), caller).each(count, fn);
  });
}

template <class T>
bool same(T a, T b) {
  const auto x = Compute<T>(a), y = Compute<T>(b);
  return (std::isnan(x) && std::isnan(y)) || (x == y && std::signbit(x) == std::signbit(y));
}

template <class T>
std::vector<T> hard_numbers() {
  std::vector<T> values = {0, 1, 2, 3, 7, 100};
  if constexpr (std::is_floating_point_v<T>) {
    values.insert(values.end(), {0.5, 1.5, 2.5, 1e-40, 1e10, 1e30, INFINITY, NAN});
  }
  for (size_t i = 0, count = values.size(); i < count; ++i) values.push_back(-values[i]);
  return values;
}

// `formula` takes two numbers or two varying values. It gets every pair of hard numbers.
template <class T, class Formula>
void expect_as_numbers(const Formula& formula) {
  std::vector<T> left, right;
  for (const T a : hard_numbers<T>()) {
    for (const T b : hard_numbers<T>()) left.push_back(a), right.push_back(b);
  }
  const auto count = static_cast<int64_t>(left.size());
  std::vector<T> got(count), expected(count);
  const In<T> a = line<const T>(left.data(), count), b = line<const T>(right.data(), count);
  in_lanes<T>(count, [&](auto j) { line(got.data(), count)(j) = formula(a(j), b(j)); });
  vectorized([&] {
    for (int64_t j = 0; j < count; ++j) expected[j] = static_cast<T>(formula(a(j), b(j)));
  });
  for (int64_t j = 0; j < count; ++j) {
    ASSERT_TRUE(same(got[j], expected[j]))
        << got[j] << " for " << expected[j] << ", from " << left[j] << " and " << right[j];
  }
}

template <class T>
void expect_operators() {
  expect_as_numbers<T>([](auto a, auto b) { return -a * b + (b - 3) * 2; });
  expect_as_numbers<T>([](auto a, auto b) {
    return (a < b) + 2 * (a <= b) + 4 * (a == b) + 8 * (a != b) + 16 * (a > 1) + 32 * (2 >= b);
  });
  expect_as_numbers<T>([](auto a, auto b) { return where((a > 0 && !(b > 2)) || !a, abs(a), b); });
  expect_as_numbers<T>(
      [](auto a, auto b) { return min(a, b) - max(b, a) * clamp(a, T(-1), T(2)); });
}

TEST(Lanes, OperatorsOfEachType) {
  expect_operators<float>();
  expect_operators<double>();
  expect_operators<int32_t>();
  expect_operators<int64_t>();
  expect_as_numbers<int32_t>(
      [](auto a, auto b) { return ((a & b) | (~a ^ 5)) + ((a & 7) << 2) + (b >> 1); });
  expect_as_numbers<int64_t>([](auto a, auto b) { return a / (b | 1) * 1000 + a % (b | 1); });
}

TEST(Lanes, FunctionsHaveTheBitsOfScalars) {
  expect_as_numbers<float>([](auto a, auto b) { return exp(a) / sigmoid(b); });
  expect_as_numbers<float>([](auto a, auto b) { return log(a) + tanh(b) * erf(a); });
  expect_as_numbers<float>([](auto a, auto b) { return pow(a, b) + fma(a, b, 2); });
  expect_as_numbers<float>([](auto a, auto b) { return floor(a) + ceil(b) * oneop::round(a); });
  expect_as_numbers<float>([](auto a, auto b) { return a * 0.1 + sqrt(b); });
  expect_as_numbers<double>([](auto a, auto b) { return sin(a) + rsqrt(b); });
  expect_as_numbers<float>(
      [](auto a, auto b) { return where(is_finite(b), cast<int>(a), cast<int64_t>(a)); });
}

TEST(Lanes, RoundGoesToEvenAndCastStaysOutside) {
  EXPECT_EQ(oneop::round(2.5F), 2);
  EXPECT_EQ(oneop::round(-3.5), -4);
  EXPECT_EQ(cast<int>(-2.9F), -2);
  for (const float low : {NAN, -INFINITY, -3e9F}) EXPECT_LT(cast<int>(low) - 100, -2e9);
  for (const float high : {INFINITY, 3e9F}) EXPECT_GT(cast<int>(high) + 100, 2e9);
  EXPECT_GT(cast<int>((int64_t{1} << 32) + 1), 2e9);
  EXPECT_EQ(cast<int>(int64_t{INT32_MAX}), INT32_MAX);
}

TEST(Lanes, ALaneTimesAnUnsignedNumberIsUnsigned) {
  constexpr uint64_t kOdd = 0x9E3779B97F4A7C15U;
  int64_t got[40];
  in_lanes<float>(40, [&](auto j) { line(got, 40)(j) = j * kOdd >> 40; });
  for (int j = 0; j < 40; ++j) EXPECT_EQ(got[j], static_cast<int64_t>(j * kOdd >> 40));
}

TEST(Lanes, AnUnsignedIndexGathers) {
  const int table[] = {5, 6, 7};
  int got[40];
  in_lanes<float>(40, [&](auto j) { line(got, 40)(j) = line(table, 3).or_zero(j % uint64_t{4}); });
  for (int j = 0; j < 40; ++j) EXPECT_EQ(got[j], j % 4 < 3 ? table[j % 4] : 0);
}

TEST(Lanes, AnAbsentTensorReadsAsZeroAndTakesNoWrite) {
  const Out<float> absent;
  float got[40];
  in_lanes<float>(40, [&](auto j) {
    absent(j) = 7;
    line(got, 40)(j) = absent(j) + absent.contains(j) + 2 * line(got, 40).contains(j - 5);
  });
  for (int j = 0; j < 40; ++j) EXPECT_EQ(got[j], j < 5 ? 0 : 2);
}

TEST(Lanes, TheWrongNumberOfCoordinatesIsRefused) {
  float data[4] = {};
  const Out<float> matrix{{2, {2, 2}, {2, 1}}, data};
  EXPECT_THROW(in_lanes<float>(2, [&](auto j) { matrix(j) = 1; }), std::logic_error);
  EXPECT_THROW(matrix.or_zero(0, 0, 0), std::logic_error);
}

TEST(Lanes, AnIntegerDividedByZeroIsZero) {
  const int divisors[] = {0, -1, 2};
  int got[3];
  in_lanes<float>(3, [&](auto j) {
    const auto divisor = line(divisors, 3)(j);
    line(got, 3)(j) = INT32_MIN / divisor + INT32_MIN % divisor;
  });
  EXPECT_EQ(std::vector<int>(got, got + 3), (std::vector<int>{0, INT32_MIN, INT32_MIN / 2}));
}

// Memory between two pages that no access may touch.
class Fenced {
 public:
  Fenced() : start_(static_cast<char*>(mmap(nullptr, 3 * page_, PROT_NONE, kFlags, -1, 0))) {
    mprotect(start_ + page_, page_, PROT_READ | PROT_WRITE);
  }
  Fenced(const Fenced&) = delete;
  Fenced& operator=(const Fenced&) = delete;
  ~Fenced() { munmap(start_, 3 * page_); }

  template <class T>
  T* array(int64_t count, bool at_end) const {
    return at_end ? reinterpret_cast<T*>(start_ + 2 * page_) - count
                  : reinterpret_cast<T*>(start_ + page_);
  }

 private:
  static constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS;

  int64_t page_ = sysconf(_SC_PAGESIZE);
  char* start_;
};

// Reads and writes at j * step + shift, as a ramp and as an index from data, beside either fence.
template <class T>
void expect_accesses() {
  std::minstd_rand engine(1);
  const auto draw = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(engine);
  };
  const Fenced memory;
  for (int trial = 0; trial < 600; ++trial) {
    const int size = draw(1, 100), count = draw(1, 80), shift = draw(-40, 40) * draw(0, 1);
    const int stride = std::array{1, 1, 1, 2, 3, -1}[draw(0, 5)];
    const int step = std::array{1, 1, 2, 2, 3, -1}[draw(0, 5)];
    const int form = step == 1 ? draw(0, 2) : draw(1, 2);
    const int span = (size - 1) * std::abs(stride) + 1;
    T* const stored = memory.array<T>(span, draw(0, 1) == 1);
    for (int i = 0; i < span; ++i) stored[i] = static_cast<T>(static_cast<Compute<T>>(draw(0, 90)));
    const View<T> x = line(stored + (stride < 0 ? span - 1 : 0), size, stride);
    std::vector<float> expected_memory(stored, stored + span), expected(count), got(count);
    for (int j = 0; j < count; ++j) {
      const int at = j * step + shift;
      if (at < 0 || at >= size) continue;
      expected[j] = x(at);
      expected_memory[&x(at) - stored] = static_cast<T>(static_cast<Compute<T>>(j % 3));
    }

    in_lanes<Compute<T>>(count, [&](auto j) {
      const auto swap = [&](auto at) {
        line(got.data(), count)(j) = x.or_zero(at);
        x.if_inside(at) = cast<int>(j) % 3;
      };
      if (form == 0) swap(j + shift);
      if (form == 1) swap(j * step + shift);
      if (form == 2) swap(cast<int>(j) * step + shift);
    });
    ASSERT_EQ(got, expected) << "trial " << trial;
    ASSERT_EQ(std::vector<float>(stored, stored + span), expected_memory) << "trial " << trial;
  }
}

TEST(Lanes, AccessesToFloats) {
  expect_accesses<float>();
  expect_accesses<double>();
  expect_accesses<Half>();
  expect_accesses<BFloat16>();
}

TEST(Lanes, AccessesToIntegers) {
  expect_accesses<int64_t>();
  expect_accesses<uint8_t>();
  expect_accesses<bool>();
}

template <class T>
void expect_conversions() {
  std::vector<T> all(1 << 16), back(all.size());
  std::vector<float> wide(all.size()), between(all.size());
  for (size_t i = 0; i < all.size(); ++i) all[i].bits = static_cast<uint16_t>(i);
  for (size_t i = 0; i + 1 < all.size(); ++i) between[i] = all[i] / 2 + all[i + i % 2] / 2;
  const auto count = static_cast<int64_t>(all.size());
  in_lanes<float>(count, [&](auto j) {
    line(wide.data(), count)(j) = line(all.data(), count)(j);
    line(back.data(), count)(j) = line(between.data(), count)(j);
  });
  for (size_t i = 0; i < all.size(); ++i) {
    ASSERT_TRUE(same<float>(wide[i], all[i]) && same<T>(back[i], between[i])) << i;
  }
}

TEST(Lanes, EveryHalfConvertsAsOnItsOwn) {
  expect_conversions<Half>();
  expect_conversions<BFloat16>();
}

}  // namespace
}  // namespace oneop
