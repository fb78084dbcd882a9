// The hosts' test of overlap, against a list of every byte.
#include "src/hosts/common/overlap.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "src/hosts/common/call.h"

namespace oneop::hosts {
namespace {

std::set<intptr_t> bytes_of(const OneopTensor& raw) {
  const Tensor tensor(raw);
  const int size = size_of(tensor.dtype);
  std::set<intptr_t> bytes;
  for (int64_t flat = 0; flat < tensor.count(); ++flat) {
    int64_t offset = 0, rest = flat;
    for (int axis = 0; axis < raw.rank; rest /= raw.shape[axis++]) {
      offset += rest % raw.shape[axis] * raw.strides[axis];
    }
    for (int byte = 0; byte < size; ++byte) {
      bytes.insert(reinterpret_cast<intptr_t>(raw.data) + offset * size + byte);
    }
  }
  return bytes;
}

TEST(Overlap, IsExactForRandomViews) {
  std::mt19937 random(0);
  const auto draw = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  const char memory[64] = {};
  const auto view = [&] {
    const int64_t shape[] = {draw(0, 4), draw(1, 4), draw(1, 4)};
    const int64_t strides[] = {draw(-20, 20), draw(-9, 9), draw(-4, 4)};
    const DType dtypes[] = {DType::uint8, DType::float16, DType::float32};
    const auto dtype = static_cast<int32_t>(dtypes[draw(0, 2)]);
    const char* data = memory + draw(0, 63);
    return make_tensor(data, dtype, draw(0, 3), shape, strides);
  };
  int overlapping = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    const OneopTensor a = view(), b = view();
    const std::set<intptr_t> first = bytes_of(a), second = bytes_of(b);
    const bool shared = std::any_of(first.begin(), first.end(),
                                    [&](intptr_t byte) { return second.count(byte) != 0; });
    ASSERT_EQ(overlap(a, b), shared) << "trial " << trial;
    overlapping += shared ? 1 : 0;
  }
  EXPECT_GT(overlapping, 2000);
}

TEST(Overlap, TellsApartTheKeysAndValuesOfAHugeCache) {
  const float memory[129] = {};
  const int64_t shape[] = {64, 1 << 20, 32, 128}, strides[] = {int64_t{1} << 33, 8192, 256, 1};
  const auto from = [&](int first) {
    return make_tensor(memory + first, static_cast<int32_t>(DType::float32), 4, shape, strides);
  };
  EXPECT_FALSE(overlap(from(0), from(128)));
  EXPECT_TRUE(overlap(from(0), from(127)));
}

}  // namespace
}  // namespace oneop::hosts
