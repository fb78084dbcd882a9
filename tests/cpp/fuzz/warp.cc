// Any matrix, forward and backward, on the CPU's kernels and the GPU's, stays inside its arrays and
// writes every output.
#include <fuzzer/FuzzedDataProvider.h>

#include "../harness.h"

namespace oneop::test {
namespace {

void fuzz(FuzzedDataProvider data) {
  const DType dtype =
      data.PickValueInArray({DType::uint8, DType::uint16, DType::int16, DType::float16,
                             DType::bfloat16, DType::float32, DType::float64});
  const auto upto = [&](int64_t most) { return data.ConsumeIntegralInRange<int64_t>(0, most); };
  const bool planar = data.ConsumeBool();
  const int64_t channels = upto(7) == 0 ? upto(17) : upto(5);
  const int64_t height = upto(3) == 0 ? upto(120) : upto(20);
  const int64_t width = data.ConsumeBool() ? upto(30) : upto(300);
  const Settings settings = {
      {"size", pair(upto(3) == 0 ? upto(40) : upto(9), data.ConsumeBool() ? upto(30) : upto(270))},
      {"interpolation", word(data.PickValueInArray({"nearest", "linear", "cubic"}))},
      {"border",
       word(data.PickValueInArray({"constant", "replicate", "reflect", "reflect101", "wrap"}))},
      {"border_value", floats({10})},
      {"inverse", integer(upto(1))},
      {"layout", word(planar ? "nchw" : "nhwc")}};
  const Array matrix(DType::float64, {3, 3});
  for (int i = 0; i < 9; ++i) {
    const double choices[] = {
        i % 4 == 0 ? 1.0 : 0.0,
        std::ldexp(data.ConsumeIntegral<int8_t>(), data.ConsumeIntegralInRange(-20, 40))};
    matrix.set(i, upto(7) == 0 ? bit_cast<double>(data.ConsumeIntegral<uint64_t>())
                               : data.PickValueInArray(choices));
  }
  const Array image = of(
      dtype, planar ? std::vector{channels, height, width} : std::vector{height, width, channels},
      {10});
  const OneopContext context = on(upto(3) == 0 ? ONEOP_CUDA : ONEOP_CPU, data.ConsumeBool());

  // The image and the border are both 10, so every output must be.
  const Array warped = run("warp_perspective", {image, matrix}, settings, context)[0];
  for (int64_t i = 0, count = warped.count(); i < count; ++i) {
    if (!(abs(warped[i] - 10) < 1e-3)) __builtin_trap();
  }
  if (Floating::visit(dtype, [](auto /*zero*/) {}))
    run("warp_perspective_backward", {warped, image, matrix}, settings, context);
}

}  // namespace
}  // namespace oneop::test

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  oneop::test::fuzz({data, size});
  return 0;
}
