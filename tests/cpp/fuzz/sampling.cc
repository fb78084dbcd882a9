// Operators whose reads depend on their data stay inside their arrays, whatever that data is, on
// the CPU's kernels and the GPU's, forward and backward.
#include <fuzzer/FuzzedDataProvider.h>

#include "../harness.h"

namespace oneop::test {
namespace {

class Draw {
 public:
  Draw(const uint8_t* data, size_t size) : data_(data, size) {}

  int64_t upto(int64_t most) { return data_.ConsumeIntegralInRange<int64_t>(0, most); }
  DType floating() {
    return data_.PickValueInArray(
        {DType::float16, DType::bfloat16, DType::float32, DType::float64});
  }
  OneopContext context() { return on(upto(3) == 0 ? ONEOP_CUDA : ONEOP_CPU); }

  // Multiples of `step` from -2 to 13 of them, and now and then any bits at all.
  Array array(DType dtype, const std::vector<int64_t>& shape, double step) {
    Array array(dtype, shape);
    const int64_t bytes = size_of(dtype);
    for (int64_t i = 0; i < array.count(); ++i) {
      const int64_t choice = upto(16);
      array.set(i, double(choice - 2) * step);
      if (choice == 16) data_.ConsumeData(static_cast<char*>(array.view.data) + i * bytes, bytes);
    }
    return array;
  }

 private:
  FuzzedDataProvider data_;
};

// Runs `name`, and then its backward operator, with the outputs as their own gradients.
void both_ways(const std::string& name, std::vector<Array> inputs, const Settings& settings,
               const OneopContext& context) {
  const std::vector<Array> outputs = run(name, inputs, settings, context);
  inputs.insert(inputs.begin(), outputs.begin(), outputs.end());
  run(name + "_backward", inputs, settings, context);
}

void attention(Draw& draw) {
  const OneopContext context = draw.context();
  const int64_t batch = draw.upto(2), queries = draw.upto(2), heads = draw.upto(2);
  const int64_t levels = draw.upto(3), points = draw.upto(2);
  const std::vector<Array> inputs = {
      of(draw.floating(), {batch, draw.upto(60), heads, draw.upto(40)}, {1}),
      draw.array(draw.upto(1) == 0 ? DType::int32 : DType::int64, {levels, 2}, 1),
      draw.array(draw.floating(), {batch, queries, heads, levels, points, 2}, 0.1),
      of(draw.floating(), {batch, queries, heads, levels, points}, {1})};
  try {
    both_ways("deformable_attention", inputs, {}, context);
  } catch (const std::invalid_argument& problem) {
    if (std::string(problem.what()).find("spatial_shapes") == std::string::npos) throw;
  }
}

void scan(Draw& draw) {
  const OneopContext context = draw.context();
  const int64_t batch = draw.upto(2), groups = 1 + draw.upto(2), channels = groups * draw.upto(17);
  const int64_t states = draw.upto(5), length = draw.upto(70);
  const auto given = [&](const std::vector<int64_t>& shape) {
    return of(draw.floating(), shape, {0.5, -1, 0.25});
  };
  const std::vector<Array> inputs = {
      given({batch, channels, length}), given({batch, channels, length}),
      draw.array(draw.floating(), {channels, states}, -1), given({batch, groups, states, length}),
      given({batch, groups, states, length})};
  both_ways("selective_scan", inputs, {{"delta_softplus", integer(draw.upto(1))}}, context);
}

void crops(Draw& draw) {
  const OneopContext context = draw.context();
  const int64_t count = draw.upto(3);
  const std::vector<Array> inputs = {
      of(draw.floating(), {draw.upto(2), draw.upto(4), draw.upto(20), draw.upto(40)}, {1}),
      draw.array(DType::float32, {count, 2 + draw.upto(1), 3}, 0.5),
      draw.array(DType::int64, {count}, 1), draw.array(DType::int64, {count, 2}, 3)};
  both_ways("warp_crops", inputs, {{"size", pair(draw.upto(40), draw.upto(40))}}, context);
}

}  // namespace
}  // namespace oneop::test

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace oneop::test;
  Draw draw(data, size);
  constexpr void (*kTargets[])(Draw&) = {attention, scan, crops};
  kTargets[draw.upto(2)](draw);
  return 0;
}
