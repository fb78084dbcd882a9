// Every vectorised path of the warp against the scalar one, at all short widths and misalignments.
// Pages that cannot be read lie against the images, so that a wide access past one faults.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <random>
#include <set>

#include "ops/warp/cpu/kernels.h"

namespace oneop::ops::warp {
namespace {

class Guarded {
 public:
  // The image ends at the upper guard, or starts at the lower one.
  Guarded(DType dtype, int64_t channels, int64_t height, int64_t width, bool interleaved,
          bool at_end) {
    const auto page = static_cast<size_t>(getpagesize());
    const auto bytes = static_cast<size_t>(channels * height * width * size_of(dtype));
    const size_t inner = (bytes + page - 1) / page * page;
    size_ = inner + 2 * page;
    start_ =
        static_cast<char*>(mmap(nullptr, size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(start_ + page, inner, PROT_READ | PROT_WRITE);
    const int64_t step = interleaved ? channels : 1;
    images = {start_ + page + (at_end ? inner - bytes : 0),
              dtype,
              1,
              channels,
              height,
              width,
              0,
              interleaved ? 1 : height * width,
              width * step,
              step};
  }
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;
  ~Guarded() { munmap(start_, size_); }

  double operator[](int64_t i) const { return load<double>(images.data, images.dtype, i); }
  void randomize(std::minstd_rand& engine) const {
    Pixels::visit(images.dtype, [&](auto zero) {
      using T = decltype(zero);
      for (int64_t i = 0; i < images.elements(); ++i)
        static_cast<T*>(images.data)[i] =
            T(float(engine() % 256) - (std::is_same_v<T, int16_t> ? 128 : 0));
    });
  }

  Images images{};

 private:
  char* start_;
  size_t size_;
};

// `m` maps the output to the source. The target is left for the caller.
Job job_for(const Images& source, Matrix3& m, Interpolation interpolation, Border border) {
  const Matrices matrix{m, DType::float64, 3, 1, {0, 3, 1}};
  return {source, {}, matrix, nullptr, DType::unknown, 0, interpolation, border, true, false};
}

void vectorised_forward(const Tile& tile) {
  const Kernel kernel = choose_kernel(tile);
  ASSERT_NE(kernel, Kernel::scalar);
  ONEOP_WARP_SIMD(forward)(tile, kernel);
}

struct Format {
  DType dtype;
  int channels;
  bool interleaved;
};

// The output's height and width, then the source's.
using Sizes = std::vector<std::array<int, 4>>;

// Every short width, then tiles of several blocks on sources that hold whole blocks. The rows of
// the widest source fall in the same few cache sets.
Sizes usual_sizes() {
  Sizes sizes;
  for (int width = 1; width <= 37; ++width)
    sizes.push_back({9, width, 1 + width * 7 % 23, 1 + width * 11 % 41});
  sizes.insert(sizes.end(), {{32, 131, 90, 170}, {19, 66, 150, 256}, {2, 16, 400, 70}});
  return sizes;
}

class TileTest : public testing::TestWithParam<std::tuple<Format, Interpolation>> {
 protected:
  // Calls fn(tile, source, make), where make(dtype, like) gives another guarded image. A
  // `tilt` adds perspective, after which positions are no longer round.
  template <class Fn>
  void for_each_case(const Fn& fn, double tilt = 0) {
    const Format format = std::get<0>(GetParam());
    // Angle and scale. Positions are multiples of 1/64 off any tie, so both paths pick the same
    // taps. The last two shrink so much that a block's taps are copied into cells.
    const double motions[][2] = {{1, 0},         {0.875, 0.5},     {0, -1},   {-2.5, 0.25},
                                 {0.25, 0.0625}, {-1.875, -0.125}, {5, -1.5}, {-20, 21}};
    for (const std::array<int, 4>& size : sizes) {
      const int width = size[1];
      const bool at_end = width % 2 == 0;
      const Guarded source(format.dtype, format.channels, size[2], size[3], format.interleaved,
                           at_end);
      source.randomize(engine);
      for (const auto& [a, b] : motions) {
        const int64_t height = size[0];
        const Images& in = source.images;
        // The centre of the output reads near the source's last or first pixel, or its middle.
        const double reach = engine() % 3 / 2.0;
        const double x = floor(reach * double(in.width) - a * width / 2 + b * height / 2) + 0x1p-6;
        const double y = floor(reach * double(in.height) - b * width / 2 - a * height / 2) + 0x1p-6;
        Matrix3 m = {a, -b, x, b, a, y, tilt, -tilt, 1};
        Job job = job_for(in, m, std::get<1>(GetParam()), static_cast<Border>(engine() % 8 % 5));
        // A border value of zero takes a shorter way.
        const Channels channels{{{engine() % 2 == 0 ? 7.0F : 0.0F, 100, 0.5F}}};
        const Homography homography = job.homography(0);
        const Rect rect{0, 0, width, height};
        const auto make = [&](DType dtype, int64_t h, int64_t w) {
          return Guarded(dtype, format.channels, h, w, format.interleaved, at_end);
        };
        SCOPED_TRACE(testing::Message() << "width " << width << ", motion " << a << " " << b);
        const Frame frame = Frame::over(homography, rect);
        // No vectorised path takes a tile that covers so much of the source.
        ASSERT_TRUE(frame.valid || (abs(a) + abs(b)) * width > Frame::kReach);
        if (frame.valid) fn(job, Tile{job, channels, homography, 0, 0, rect, frame}, make);
        if (HasFatalFailure()) return;
      }
    }
  }

  static void expect_near(const Guarded& got, const Guarded& expected, double limit) {
    for (int64_t i = 0; i < got.images.elements(); ++i)
      ASSERT_NEAR(got[i], expected[i], limit) << "element " << i;
  }

  std::minstd_rand engine{1};
  Sizes sizes = usual_sizes();
};

TEST_P(TileTest, Forward) {
  for_each_case([](Job& job, const Tile& tile, const auto& make) {
    for (const bool normalize : {false, true}) {
      const DType dtype = normalize ? DType::float32 : job.source.dtype;
      const Guarded got = make(dtype, tile.rect.y1, tile.rect.x1);
      const Guarded expected = make(dtype, tile.rect.y1, tile.rect.x1);
      job.normalize = normalize;
      job.target = got.images;
      vectorised_forward(tile);
      job.target = expected.images;
      scalar::forward(tile);
      // One step of the dtype, for values up to 512.
      expect_near(got, expected,
                  dtype == DType::float32    ? 1e-3
                  : dtype == DType::bfloat16 ? 2
                  : dtype == DType::float16  ? 0.25
                                             : 1);
    }
  });
}

// Each layout has its own kernel, and these add in the same order.
TEST_P(TileTest, LayoutsGiveTheSameBits) {
  for_each_case(
      [](Job& job, const Tile& tile, const auto& make) {
        const Images source = job.source;
        const int size = size_of(source.dtype);
        const Guarded expected = make(source.dtype, tile.rect.y1, tile.rect.x1);
        job.target = expected.images;
        vectorised_forward(tile);

        // The last channel alone, with a gap after each pixel.
        const int64_t last = source.channels - 1;
        const Guarded spread(source.dtype, 2, source.height, source.width, true, true);
        const auto at = [&](const Images& images, int64_t channel, int64_t i) {
          return static_cast<char*>(images.data) + images.offset(0, channel, 0, i) * size;
        };
        for (int64_t i = 0; i < source.height * source.width; ++i)
          memcpy(at(spread.images, 0, i), at(source, last, i), size);
        const Guarded got(source.dtype, 1, tile.rect.y1, tile.rect.x1, false, true);
        job.source = spread.images;
        job.source.channels = 1;
        job.target = got.images;
        vectorised_forward(tile);
        for (int64_t i = 0; i < got.images.elements(); ++i)
          ASSERT_EQ(memcmp(at(got.images, 0, i), at(expected.images, last, i), size), 0) << i;
      },
      1e-4);
}

TEST_P(TileTest, StreamingGivesTheSameBits) {
  sizes = {{9, 16, 7, 9}, {3, 32, 20, 30}, {32, 144, 50, 100}};  // rows of whole lines
  int streamed = 0;
  for_each_case([&](Job& job, const Tile& tile, const auto& make) {
    job.normalize = job.source.dtype != DType::float32;
    const Guarded got = make(DType::float32, tile.rect.y1, tile.rect.x1);
    const Guarded expected = make(DType::float32, tile.rect.y1, tile.rect.x1);
    job.target = expected.images;
    ASSERT_FALSE(streams(job, tile.rect));
    vectorised_forward(tile);
    job.target = got.images;
    job.target.count = 1 << 24;  // as the first of a large batch
    streamed += streams(job, tile.rect) ? 1 : 0;
    vectorised_forward(tile);
    expect_near(got, expected, 0);
  });
  EXPECT_GE(streamed, 20);
}

TEST_P(TileTest, Backward) {
  for_each_case([&](Job& job, const Tile& tile, const auto& make) {
    const Guarded upstream = make(DType::float32, tile.rect.y1, tile.rect.x1);
    upstream.randomize(engine);
    job.target = upstream.images;
    Matrix3 vector = {};
    Matrix3 plain = {};
    ONEOP_WARP_SIMD(add_matrix_gradient)(tile, vector);
    scalar::add_matrix_gradient(tile, plain);
    double largest = 1e5;
    for (const double entry : plain) largest = max(largest, abs(entry));
    for (int i = 0; i < 9; ++i) ASSERT_NEAR(vector[i], plain[i], 1e-4 * largest) << "entry " << i;

    if (job.source.dtype != DType::float32) return;
    const Guarded got = make(DType::float32, job.source.height, job.source.width);
    const Guarded expected = make(DType::float64, job.source.height, job.source.width);
    const int64_t middle = job.source.height / 2;
    ONEOP_WARP_SIMD(add_source_gradient)(tile, {got.images, 0, middle});
    ONEOP_WARP_SIMD(add_source_gradient)(tile, {got.images, middle, job.source.height});
    job.source.dtype = DType::float64;  // which sets the type of the sums; no pixel is read
    scalar::add_source_gradient(tile, {expected.images, 0, job.source.height});
    // A border can fold the whole tile onto one pixel, so the rounding grows with the tile.
    expect_near(got, expected, 0.05 * max(1.0, double(tile.rect.x1 * tile.rect.y1) / (9 * 37)));
  });
}

TEST(TileKernels, GiveTheSameBitsInEitherLayout) {
  std::minstd_rand engine(1);
  const auto within = [&](double limit) {
    return std::uniform_real_distribution<double>(-limit, limit)(engine);
  };
  const Guarded planes(DType::uint8, 4, 120, 300, false, true);
  const Guarded pixels(DType::uint8, 4, 120, 300, true, true);
  planes.randomize(engine);
  for (int i = 0; i < 4 * 120 * 300; ++i)
    static_cast<uint8_t*>(pixels.images.data)[i] = uint8_t(planes[i % 4 * 120 * 300 + i / 4]);
  const Channels channels{{{7, 0, 1}}};
  for (int round = 0; round < 400; ++round) {
    Matrix3 m = {within(2.1),  within(2),    150 + within(150),
                 within(0.16), within(4),    60 + within(60),
                 within(1e-3), within(3e-3), 1};
    const Rect rect{0, 0, 1 + round % 150, 1 + round % 13};
    const Guarded got(DType::uint8, 4, rect.y1, rect.x1, false, true);
    const Guarded expected(DType::uint8, 4, rect.y1, rect.x1, true, true);
    Job job = job_for(planes.images, m, Interpolation::linear, static_cast<Border>(round % 5));
    const Homography homography = job.homography(0);
    const Tile tile{job, channels, homography, 0, 0, rect, Frame::over(homography, rect)};
    ASSERT_TRUE(tile.frame.valid);
    job.source = pixels.images;
    job.target = expected.images;
    ONEOP_WARP_SIMD(forward)(tile, Kernel::by_channel);
    job.source = planes.images;
    job.target = got.images;
    ASSERT_EQ(choose_kernel(tile), Kernel::by_channel);
    vectorised_forward(tile);
    const int64_t count = rect.x1 * rect.y1;
    for (int64_t i = 0; i < 4 * count; ++i)
      ASSERT_EQ(got[i % 4 * count + i / 4], expected[i]) << "round " << round;
  }
}

TEST(TileKernels, AreChosenByTheWarpAndTheFormat) {
  const auto chosen = [](Format format, double scale, double shift, Border border) {
    const Guarded image(format.dtype, format.channels, 400, 400, format.interleaved, true);
    Matrix3 m = {scale, 0, shift, 0, scale, 9, 0, 0, 1};
    Job job = job_for(image.images, m, Interpolation::linear, border);
    job.target = image.images;
    const Homography homography = job.homography(0);
    const Channels channels{{{0, 0, 1}}};
    std::set<Kernel> kernels;
    for_each_tile(Tile{job, channels, homography, 0, 0, {0, 0, 64, 32}},
                  [&](const Tile& tile) { kernels.insert(choose_kernel(tile)); });
    EXPECT_EQ(kernels.size(), 1U);
    return *kernels.begin();
  };
  const Format grey{DType::uint8, 1, false};
  EXPECT_EQ(chosen(grey, 1, 9, Border::constant), Kernel::by_channel);
  EXPECT_EQ(chosen(grey, 1, -9, Border::constant), Kernel::by_channel);
  EXPECT_EQ(chosen(grey, 1, -9, Border::reflect), Kernel::by_channel);
  EXPECT_EQ(chosen(grey, 20, 9, Border::replicate), Kernel::by_channel);
  EXPECT_EQ(chosen(grey, 1e4, 9, Border::wrap), Kernel::scalar);
  EXPECT_EQ(chosen(grey, 1e4, 500, Border::constant), Kernel::fill);
  EXPECT_EQ(chosen({DType::float16, 3, true}, 1, 9, Border::wrap), Kernel::by_channel);
  EXPECT_EQ(chosen({DType::float32, 8, true}, 1, 9, Border::wrap), Kernel::by_pixel);
  EXPECT_EQ(chosen({DType::float64, 1, false}, 1, 9, Border::wrap), Kernel::scalar);
}

TEST(TileSpans, FoldAsEachPositionDoes) {
  for (int border = 0; border < 5; ++border) {
    for (int64_t size = 1; size < 6; ++size) {
      for (int64_t first = -25; first < 12; ++first) {
        std::vector<int64_t> got(23, -1);
        for_each_span(first, 23, size, Border(border),
                      [&](int i, int64_t pixel, int64_t step, int length) {
                        for (int k = 0; k < length; ++k) got.at(i + k) = pixel + k * step;
                      });
        for (int i = 0; i < 23; ++i) ASSERT_EQ(got[i], fold(first + i, size, Border(border)));
      }
    }
  }
}

constexpr Format kFormats[] = {
    {DType::uint8, 1, false},   {DType::uint8, 4, false},    {DType::uint8, 2, true},
    {DType::uint8, 3, true},    {DType::uint8, 4, true},     {DType::uint16, 2, false},
    {DType::float16, 1, false}, {DType::bfloat16, 1, false}, {DType::float16, 3, true},
    {DType::float32, 4, false}, {DType::float32, 2, true},   {DType::float32, 3, true},
    {DType::float32, 4, true},  {DType::float32, 5, true},   {DType::float32, 19, true},
    {DType::float32, 3, false}, {DType::int16, 1, false},    {DType::uint16, 4, true}};

INSTANTIATE_TEST_SUITE_P(Tile, TileTest,
                         testing::Combine(testing::ValuesIn(kFormats),
                                          testing::Values(Interpolation::nearest,
                                                          Interpolation::linear,
                                                          Interpolation::cubic)));

}  // namespace
}  // namespace oneop::ops::warp
