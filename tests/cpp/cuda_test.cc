// The CUDA kernels, run in the simulator, against the CPU kernels. Under ThreadSanitizer this also
// shows races and missing barriers.
#include <gtest/gtest.h>

#include "harness.h"
#include "src/hosts/tensorrt/node.h"

namespace oneop::test {
namespace {

constexpr DType kFloats[] = {DType::float16, DType::bfloat16, DType::float32, DType::float64};

// As a fraction of the largest value.
double tolerance(DType dtype) {
  if (dtype == DType::uint8 || dtype == DType::bfloat16) return 1e-2;
  return dtype == DType::float64 ? 1e-9 : 2e-3;
}

void expect_agreement(const char* name, const std::vector<Array>& inputs,
                      const Settings& settings = {}, bool exact = false,
                      bool deterministic = false) {
  const std::vector<Array> expected = run(name, inputs, settings);
  const std::vector<Array> got = run(name, inputs, settings, on(ONEOP_CUDA, deterministic));
  for (size_t k = 0; k < got.size(); ++k) {
    if (got[k].same_bits(expected[k])) continue;
    ASSERT_FALSE(exact) << name << ", output " << k;
    double largest = 0;
    for (int64_t i = 0; i < got[k].count(); ++i)
      largest = max(largest, is_finite(expected[k][i]) ? abs(expected[k][i]) : 0);
    // A matrix's gradient is only as good as the image's dtype lets the sums be.
    const double limit =
        largest * max(tolerance(got[k].dtype()), inputs[0].dtype() == DType::float64 ? 0 : 2e-3);
    for (int64_t i = 0; i < got[k].count(); ++i) {
      ASSERT_EQ(std::isnan(got[k][i]), std::isnan(expected[k][i]))
          << name << ", output " << k << ", element " << i;
      ASSERT_FALSE(abs(got[k][i] - expected[k][i]) > limit)
          << name << ", output " << k << ", element " << i << ": " << got[k][i] << " for "
          << expected[k][i];
    }
  }
}

// Positions are multiples of 1/128 that avoid ties and whole pixels, where the paths may differ.
Array turn(const std::vector<int64_t>& shape = {3, 3}) {
  return of(DType::float64, shape, {0.875, 0.375, -3 + 0x1p-7, -0.25, 1.125, 2 + 0x1p-7, 0, 0, 1});
}

TEST(Cuda, EveryOperatorHasAKernel) {
  for (int i = 0; i < hosts::library().operator_count; ++i)
    EXPECT_EQ(hosts::library().operators[i]->devices, 3U);
}

TEST(Cuda, DeformableAttention) {
  for (const DType dtype : kFloats) {
    for (const int64_t channels : {5, 40}) {
      std::vector<Array> inputs = {
          noise(dtype, {2, 14, 2, channels}), of(DType::int32, {2, 2}, {3, 4, 2, 1}),
          noise(DType::float32, {2, 3, 2, 2, 2, 2}, -0.2, 1.2), noise(dtype, {2, 3, 2, 2, 2})};
      expect_agreement("deformable_attention", inputs);
      inputs.insert(inputs.begin(), noise(dtype, {2, 3, 2 * channels}));
      for (const int64_t wanted : {1, 7}) {
        expect_agreement("deformable_attention_backward", inputs, {{"wanted", integer(wanted)}});
      }
    }
  }
}

TEST(Cuda, DeformableAttentionSkipsLevelsThatDoNotFit) {
  const Array value = noise(DType::float32, {1, 6, 1, 3});
  const Array locations = noise(DType::float32, {1, 2, 1, 3, 1, 2}, 0, 1);
  const Array weights = noise(DType::float32, {1, 2, 1, 3, 1});
  const auto with = [&](const std::vector<double>& sizes, OneopDevice device) {
    const std::vector<Array> inputs = {value, of(DType::int64, {3, 2}, sizes), locations, weights};
    return run("deformable_attention", inputs, {}, on(device, false))[0];
  };
  EXPECT_TRUE(with({-1, -9, 2, 2, 0x1p40, 0x1p40}, ONEOP_CUDA)
                  .same_bits(with({0, 0, 2, 2, 0, 0}, ONEOP_CPU)));
}

TEST(Cuda, SelectiveScan) {
  for (const DType dtype : {DType::bfloat16, DType::float32, DType::float64}) {
    const auto sequence = [&] { return noise(dtype, {1, 35, 34}); };
    const DType precise = widened(dtype);
    std::vector<Array> inputs = {sequence(),
                                 sequence(),
                                 noise(precise, {35, 2}, -1, 0),
                                 noise(dtype, {1, 2, 34}),
                                 noise(dtype, {1, 2, 34}),
                                 noise(dtype, {35}),
                                 sequence(),
                                 noise(dtype, {35}),
                                 noise(precise, {1, 35, 2})};
    expect_agreement("selective_scan", inputs, {{"delta_softplus", integer(1)}});
    inputs.insert(inputs.begin(), {sequence(), noise(precise, {1, 35, 2})});
    expect_agreement("selective_scan_backward", inputs, {{"delta_softplus", integer(1)}});
  }
}

// In a warp and in a block. The state is zero until the last step.
TEST(Cuda, SelectiveScanWhoseDecaysOverflowTogether) {
  for (const int64_t length : {40, 1030}) {
    const Array u = noise(DType::float32, {1, 1, length}, 0, 0);
    const Array ones = noise(DType::float32, {1, 1, length}, 1, 1);
    u.set(length - 1, 1);
    const Array a = of(DType::float32, {1, 1}, {20});
    EXPECT_TRUE(
        run("selective_scan", {u, ones, a, ones, ones}, {}, on(ONEOP_CUDA, false))[0].same_bits(u));
  }
}

TEST(Cuda, RaggedTailsMisalignedViewsAndNaN) {
  for (const DType dtype : kFloats) {
    for (const int64_t length : {0, 1, 3, 7, 8, 9, 255, 256, 257, 1023, 1025, 2049}) {
      for (const int skip : {0, 1}) {
        const Array x = noise(dtype, {3, length}, -4, 4, skip);
        const Array gates = noise(dtype, {3, 3 * length}, -4, 4, skip);
        if (length > 0) {
          x.set(length, NAN);
          gates.set(1, NAN);
        }
        for (const int64_t dim : {0, 1}) {
          expect_agreement("ncrelu", {x}, {{"dim", integer(dim)}}, true);
          const Array upstream = noise(dtype, {3 * (2 - dim), length * (1 + dim)});
          expect_agreement("ncrelu_backward", {upstream, x}, {{"dim", integer(dim)}}, true);
        }
        expect_agreement("lltm_cell", {gates, x});
        for (const int64_t wanted : {1, 2, 3})
          expect_agreement("lltm_cell_backward", {x, x, gates, x}, {{"wanted", integer(wanted)}});
      }
    }
  }
}

TEST(Cuda, StridedViews) {
  Array x = noise(DType::float32, {4, 6, 10}, -1, 1);
  std::swap(x.view.shape[1], x.view.shape[2]);
  std::swap(x.view.strides[1], x.view.strides[2]);
  expect_agreement("ncrelu", {x}, {}, true);
  x.view.strides[0] = 0;
  x.view.shape[1] = 5;
  x.view.strides[1] = 2;
  expect_agreement("ncrelu", {x}, {}, true);
}

TEST(Cuda, WarpWithSeveralTilesInEachBlock) {
  const Array images = noise(DType::float32, {37, 1, 2, 3});
  const Array shift = of(DType::float32, {3, 3}, {1, 0, 0.25, 0, 1, 0.25, 0, 0, 1});
  expect_agreement("warp_perspective", {images, shift});
  expect_agreement("warp_perspective_backward", {images, images, shift});
}

TEST(Cuda, WarpInEveryMode) {
  int variety = 0;
  for (const DType dtype : {DType::uint8, DType::uint16, DType::float16, DType::bfloat16,
                            DType::float32, DType::float64}) {
    for (const char* interpolation : {"nearest", "linear", "cubic"}) {
      for (const char* border : {"constant", "replicate", "reflect", "reflect101", "wrap"}) {
        const bool planar = ++variety % 2 == 0;
        const int64_t height = 31 + variety % 3;  // around one tile
        const Settings settings = {{"interpolation", word(interpolation)},
                                   {"border", word(border)},
                                   {"size", pair(height, 33)},
                                   {"border_value", floats({9, 200})},
                                   {"inverse", integer(1)},
                                   {"layout", word(planar ? "nchw" : "nhwc")}};
        const auto images = [&](int64_t count, int64_t h, int64_t w) {
          return noise(
              dtype,
              planar ? std::vector<int64_t>{count, 2, h, w} : std::vector<int64_t>{count, h, w, 2},
              0, dtype == DType::uint16 ? 65535 : 255);
        };
        const Array image = images(1 + variety % 4 / 2, 20, 27);
        expect_agreement("warp_perspective", {image, turn({2, 3, 3})}, settings);
        if (dtype == DType::uint8 || dtype == DType::uint16) continue;
        Array upstream = images(2, height, 33);
        for (int64_t i = 0; i < upstream.count(); ++i) upstream.set(i, upstream[i] / 256);
        expect_agreement("warp_perspective_backward", {upstream, image, turn({2, 3, 3})}, settings,
                         false, variety % 3 == 0);
      }
    }
  }
}

TEST(Cuda, WarpWith1025Channels) {
  const Array image = noise(DType::float32, {1, 1025, 5, 6});
  std::vector<float> values(1025);
  for (size_t c = 0; c < values.size(); ++c) values[c] = static_cast<float>(c) / 1025;
  for (const Value& border : {floats({1}), floats(values)}) {
    const Settings settings = {{"border_value", border}, {"inverse", integer(1)}};
    expect_agreement("warp_perspective", {image, turn()}, settings);
    expect_agreement("warp_perspective_backward", {image, image, turn()}, settings, false, true);
  }
}

TEST(Cuda, WarpWithNaNAndBadMatrices) {
  const Array image = noise(DType::float32, {1, 1, 40, 40});
  const Array matrices = of(DType::float32, {4, 3, 3},
                            {1, 0,  NAN, 0, 1,  0, 0, 0,  1, 1, 2, 0,   2, 4, 0,   0, 0, 1,
                             1, -1, 2,   0, -1, 1, 0, -1, 3, 1, 0, 0.5, 0, 1, 0.5, 0, 0, 1});
  const Array upstream = noise(DType::float32, {4, 1, 40, 40});
  upstream.set(5555, NAN);
  for (const bool deterministic : {false, true}) {
    expect_agreement("warp_perspective_backward", {upstream, image, matrices},
                     {{"wanted", integer(1)}}, false, deterministic);
  }
  image.set(333, NAN);
  expect_agreement("warp_perspective", {image, matrices}, {{"border", word("wrap")}});
  expect_agreement("warp_perspective_backward",
                   {Array(DType::float32, {4, 1, 0, 3}), image, matrices}, {{"size", pair(0, 3)}},
                   true);
}

TEST(Cuda, TheMatrixGradientPassesThroughTheInverse) {
  const Array image = noise(DType::float64, {2, 2, 40, 70});
  const Array matrix =
      of(DType::float64, {3, 3}, {0.93, 0.11, 0.37, -0.08, 1.04, 0.61, 0.002, -0.003, 1});
  expect_agreement("warp_perspective_backward", {image, image, matrix});
  expect_agreement(
      "warp_affine_backward",
      {image, image, of(DType::float64, {2, 3}, {0.93, 0.11, 0.373, -0.08, 1.04, 0.617})});
}

TEST(Cuda, CropsAndTheirSolver) {
  expect_agreement("perspective_transform",
                   {noise(DType::float32, {257, 4, 2}), noise(DType::float32, {4, 2})}, {}, true);
  const Settings settings = {
      {"size", pair(9, 35)}, {"layout", word("nhwc")},         {"mean", floats({1, 2, 3})},
      {"std", floats({50})}, {"reverse_channels", integer(1)}, {"inverse", integer(1)}};
  const Array index = of(DType::int32, {4}, {1, -1, 2, 1});
  expect_agreement("warp_crops",
                   {noise(DType::uint8, {2, 20, 30, 3}, 0, 255), turn({4, 3, 3}), index}, settings);
  for (const bool deterministic : {false, true}) {
    expect_agreement("warp_crops_backward",
                     {noise(DType::float32, {4, 3, 9, 35}), noise(DType::float32, {2, 20, 30, 3}),
                      turn({4, 3, 3}), index},
                     settings, false, deterministic);
  }
}

TEST(Cuda, CropsOfDifferentSizes) {
  const Settings settings = {
      {"size", pair(9, 35)}, {"pad_value", {ONEOP_FLOAT, {}, {-7}, {}}}, {"inverse", integer(1)}};
  std::vector<Array> inputs = {noise(DType::float32, {2, 3, 20, 30}), turn({4, 3, 3}),
                               of(DType::int32, {4}, {1, 0, 0, 1}),
                               of(DType::int64, {4, 2}, {5, 33, 99, 99, -1, 4, 9, 1})};
  expect_agreement("warp_crops", inputs, settings);
  EXPECT_EQ(run("warp_crops", inputs, settings, on(ONEOP_CUDA))[0][34], -7);
  inputs.insert(inputs.begin(), noise(DType::float32, {4, 3, 9, 35}));
  for (const bool deterministic : {false, true})
    expect_agreement("warp_crops_backward", inputs, settings, false, deterministic);
}

TEST(Cuda, WarpOfLabels) {
  const Settings settings = {{"interpolation", word("nearest")}, {"inverse", integer(1)}};
  for (const DType dtype : {DType::int8, DType::int16, DType::int32, DType::int64}) {
    const Array labels = noise(dtype, {1, 2, 20, 37}, -100, size_of(dtype) < 4 ? 100 : 2e9);
    expect_agreement("warp_perspective", {labels, turn()}, settings, true);
  }
}

TEST(Cuda, APluginEnqueuesTheKernel) {
  const Array x = of(DType::float32, {1, 2}, {1, -2});
  const Array y(DType::float32, {1, 4});
  hosts::tensorrt::Node(find("ncrelu"), {}).enqueue({x.view}, {y.view}, nullptr, nullptr);
  EXPECT_TRUE(y.same_bits(of(DType::float32, {1, 4}, {1, 0, 0, -2})));
}

}  // namespace
}  // namespace oneop::test
