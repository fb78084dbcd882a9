// Divides a warp among the CPU's threads, so that no sum depends on how many there are.
#include <algorithm>

#include "tile.h"

// A build without Highway has only the scalar kernels.
#ifdef ONEOP_NO_SIMD
#define ONEOP_WARP_TILE(name, ...) scalar::name(__VA_ARGS__)
#else
#define ONEOP_WARP_TILE(name, ...) \
  if (!ONEOP_CHOOSE_SIMD(name)(__VA_ARGS__)) scalar::name(__VA_ARGS__)
#endif

namespace oneop::ops::warp::cpu {
namespace {

constexpr int64_t kTaskElements = 16384;  // less work than this is not worth a task
constexpr int64_t kMinStrips = 8;         // tasks for the source's gradient, where the rows allow
constexpr int64_t kMinStripHeight = 128;

// Calls fn(homography, item, band) for each band of each item, on the host's threads.
template <class Fn>
void for_each_band(const Context& context, const Job& job, const Fn& fn) {
  const Images& target = job.target;
  const int64_t bands = band_count(job);
  const int64_t elements =
      target.channels * target.width * min<int64_t>(target.height, kBandHeight);
  context.parallel_for(target.count * bands, ceil_div(kTaskElements, max<int64_t>(elements, 1)),
                       [&](int64_t begin, int64_t end) {
                         for (int64_t i = begin; i < end; ++i)
                           fn(job.homography(i / bands), i / bands, i % bands);
                       });
}

int64_t partial_bytes(const Job& job) {
  return job.target.elements() == 0 ? 0
                                    : job.target.count * band_count(job) * int64_t{sizeof(Matrix3)};
}

bool needs_float_sums(const Job& job) { return size_of(job.source.dtype) < 4; }

void matrix_gradient(const Context& context, const Job& job, const Channels& channels,
                     const Matrices& result, Matrix3* partials) {
  const bool moves = job.interpolation != Interpolation::nearest && job.target.elements() > 0;
  const int64_t bands = moves ? band_count(job) : 0;
  if (moves) {
    for_each_band(context, job, [&](const Homography& homography, int64_t item, int64_t band) {
      Matrix3 sum = {};
      if (homography.valid) {
        for_each_tile(job, channels, homography, item, band,
                      [&](const Tile& tile) { ONEOP_WARP_TILE(add_matrix_gradient, tile, sum); });
      }
      std::copy_n(sum, 9, partials[item * bands + band]);
    });
  }
  const int64_t share = result.count == 1 ? job.target.count * bands : bands;
  for (int64_t matrix = 0; matrix < result.count; ++matrix) {
    Matrix3 sum = {};
    for (int64_t part = matrix * share; part < (matrix + 1) * share; ++part) {
      for (int i = 0; i < 9; ++i) sum[i] += partials[part][i];
    }
    const Homography homography = job.matrix(matrix);
    for (int i = 0; i < result.rows * 3; ++i) {
      store(result.data, result.dtype, result.offset(matrix, i), homography.given_gradient(sum, i));
    }
  }
}

// Calls fn(offset, count) for the runs of memory that make up a strip. Its images have no gaps.
template <class Fn>
void for_each_run(const Strip& strip, int64_t image, const Fn& fn) {
  const Images& sums = strip.sums;
  const int64_t pixels = (strip.bottom - strip.top) * sums.width;
  if (sums.interleaved()) return fn(sums.offset(image, 0, strip.top), pixels * sums.channels);
  for (int64_t c = 0; c < sums.channels; ++c) fn(sums.offset(image, c, strip.top), pixels);
}

// Whether any tap of the tile can land in the strip.
bool reaches(const Tile& tile, const Strip& strip) {
  const Frame& frame = tile.frame;
  if (!frame.valid) return true;
  for (int row = frame.low_y - 1; row <= frame.high_y + 2; ++row) {
    const int64_t y = fold(frame.origin_y + row, tile.job.source.height, tile.job.border);
    if (y >= strip.top && y < strip.bottom) return true;
  }
  return false;
}

// Each task owns a strip of one image's gradient and visits the output in order, so there are no
// atomics and no copies for each thread.
void source_gradient(const Context& context, const Job& job, const Channels& channels,
                     const Images& result, float* float_sums) {
  std::vector<std::pair<int64_t, int64_t>> readers;  // image and item, in order
  for (int64_t item = 0; item < job.target.count && job.target.elements() > 0; ++item) {
    readers.emplace_back(job.image_of(item), item);
  }
  std::sort(readers.begin(), readers.end());

  Images sums = result;
  if (needs_float_sums(job)) sums.data = float_sums, sums.dtype = DType::float32;
  const int64_t strips =
      clamp<int64_t>(result.height / kMinStripHeight, 1, ceil_div(kMinStrips, result.count));
  const int64_t size = size_of(sums.dtype);
  const auto run = [&](int64_t image, const Strip& strip) {
    for_each_run(strip, image, [&](int64_t offset, int64_t count) {
      std::fill_n(static_cast<char*>(sums.data) + offset * size, count * size, 0);
    });
    auto reader =
        std::lower_bound(readers.begin(), readers.end(), std::make_pair(image, int64_t{0}));
    for (; reader != readers.end() && reader->first == image; ++reader) {
      const Homography homography = job.homography(reader->second);
      for (int64_t band = 0; band < band_count(job) && homography.valid; ++band) {
        for_each_tile(job, channels, homography, reader->second, band, [&](const Tile& tile) {
          if (strips > 1 && !reaches(tile, strip)) return;
          ONEOP_WARP_TILE(add_source_gradient, tile, strip);
        });
      }
    }
    Types<Half, BFloat16>::visit(result.dtype, [&](auto zero) {
      auto* halves = static_cast<decltype(zero)*>(result.data);
      for_each_run(strip, image, [&](int64_t offset, int64_t count) {
        vectorized([&] { std::copy_n(float_sums + offset, count, halves + offset); });
      });
    });
  };
  const int64_t elements = max(result.elements(), job.target.elements()) / (result.count * strips);
  context.parallel_for(
      result.count * strips, ceil_div(kTaskElements, elements), [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          const int64_t part = i % strips;
          run(i / strips,
              {sums, result.height * part / strips, result.height * (part + 1) / strips});
        }
      });
}

}  // namespace

void forward(const Context& context, const Job& job, const Channels& channels) {
  for_each_band(context, job, [&](const Homography& homography, int64_t item, int64_t band) {
    for_each_tile(job, channels, homography, item, band,
                  [](const Tile& tile) { ONEOP_WARP_TILE(forward, tile); });
  });
}

// The partial sums for the matrices, then the float sums for a source of halves.
int64_t workspace(const Job& job, bool source_wanted, bool matrices_wanted) {
  return (matrices_wanted ? partial_bytes(job) : 0) +
         (source_wanted && needs_float_sums(job) ? job.source.elements() * int64_t{sizeof(float)}
                                                 : 0);
}

void backward(const Context& context, const Job& job, const Channels& channels,
              const Gradients& gradients) {
  char* scratch = context.workspace<char>();
  if (gradients.matrices.data != nullptr) {
    matrix_gradient(context, job, channels, gradients.matrices, context.workspace<Matrix3>());
    scratch += partial_bytes(job);
  }
  if (gradients.source.data != nullptr) {
    source_gradient(context, job, channels, gradients.source, reinterpret_cast<float*>(scratch));
  }
}

}  // namespace oneop::ops::warp::cpu
