// Kernels on a pool of threads, and called from several threads, give the single-threaded bits.
#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "harness.h"

namespace oneop::test {
namespace {

int32_t four_threads(void* /*pool*/, int64_t count, void (*task)(void*, int64_t), void* data) {
  std::atomic<int64_t> left{count};
  std::thread workers[4];
  for (std::thread& worker : workers) {
    worker = std::thread([&] {
      for (int64_t i = --left; i >= 0; i = --left) task(data, i);  // backwards, to upset any order
    });
  }
  for (std::thread& worker : workers) worker.join();
  return 0;
}

void expect_same_bits(const char* name, const std::vector<Array>& inputs,
                      const Settings& settings = {}) {
  const std::vector<Array> expected = run(name, inputs, settings);
  OneopContext context = on(ONEOP_CPU);
  context.parallel_for = four_threads;
  std::thread callers[2];
  for (std::thread& caller : callers) {
    caller = std::thread([&] {
      const std::vector<Array> got = run(name, inputs, settings, context);
      for (size_t i = 0; i < got.size(); ++i) EXPECT_TRUE(got[i].same_bits(expected[i])) << name;
    });
  }
  for (std::thread& caller : callers) caller.join();
}

TEST(Threads, Elementwise) {
  const Array cell = noise(DType::float32, {300, 301}, -2, 2);
  const Array gates = noise(DType::float32, {300, 903}, -2, 2);
  expect_same_bits("ncrelu", {gates});
  expect_same_bits("lltm_cell_backward", {cell, cell, gates, cell});
}

TEST(Threads, Warp) {
  const Array matrix = of(DType::float64, {3, 3}, {0.9, 0.3, 5, -0.3, 0.9, 9, 1e-4, 2e-4, 1});
  for (const DType dtype : {DType::float32, DType::float16}) {
    const Array image = noise(dtype, {2, 400, 110});
    for (const char* border : {"constant", "reflect"}) {
      expect_same_bits("warp_perspective", {image, matrix}, {{"border", word(border)}});
      expect_same_bits("warp_perspective_backward", {image, image, matrix},
                       {{"border", word(border)}});
    }
  }
}

TEST(Threads, AnExceptionInATaskReachesTheCaller) {
  OneopContext context = on(ONEOP_CPU);
  context.parallel_for = four_threads;
  const auto task = [](int64_t begin, int64_t /*end*/) {
    if (begin % 7 == 3) throw std::range_error("planted");
  };
  EXPECT_THROW(Context(context).parallel_for(100, 1, task), std::range_error);
}

}  // namespace
}  // namespace oneop::test
