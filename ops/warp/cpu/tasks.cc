// Divides a warp among the CPU's threads, so that no sum depends on how many there are.
#include <algorithm>

#include "kernels.h"

namespace oneop::ops::warp::cpu {
namespace {

constexpr int64_t kTaskElements = 16384;  // less work than this is not worth a task
constexpr int64_t kMinStrips = 8;         // tasks for the source's gradient, where the rows allow
constexpr int64_t kMinStripHeight = 128;

// A build without Highway has only the scalar kernels.
#ifdef ONEOP_NO_SIMD
void write_tile(const Tile& tile) { scalar::forward(tile); }
#define ONEOP_WARP_GRADIENT(name, tile) scalar::name
#else
void write_tile(const Tile& tile) {
  const Kernel kernel = choose_kernel(tile);
  kernel == Kernel::scalar ? scalar::forward(tile) : ONEOP_WARP_SIMD(forward)(tile, kernel);
}
#define ONEOP_WARP_GRADIENT(name, tile) \
  (choose_kernel(tile) == Kernel::scalar ? scalar::name : ONEOP_WARP_SIMD(name))
#endif

// A job's output, cut into bands. Vectors lie along rows, so a narrow output is seen transposed.
class Bands {
 public:
  Bands(const Job& job, const Channels& channels)
      : job_(job),
        channels_(channels),
        transposed_(job.target.width <= 4 && job.target.height > 2 * job.target.width) {
    if (!transposed_) return;
    std::swap(job_.target.width, job_.target.height);
    std::swap(job_.target.x_stride, job_.target.y_stride);
    std::swap(job_.valid.width_at, job_.valid.height_at);
  }

  int64_t in_item() const { return ceil_div(job_.target.height, kBandHeight); }

  // Converts a homography, or its gradient, to the tiles' axes or back.
  void orient(Matrix3& m) const {
    for (int i = 0; i < 9 && transposed_; i += 3) std::swap(m[i], m[i + 1]);
  }

  // Calls fn(band) for bands [begin, end), counted across the items. Each is its sampled part.
  template <class Fn>
  void for_each(int64_t begin, int64_t end, const Fn& fn) const {
    Homography homography{};
    for (int64_t i = begin; i < end; ++i) {
      const int64_t item = i / in_item();
      const int64_t top = i % in_item() * kBandHeight;
      if (i == begin || top == 0) {
        homography = job_.homography(item);
        orient(homography.m);
      }
      const Rect sampled = job_.sampled(item);
      const Rect rect{0, top, sampled.x1, clamp(sampled.y1, top, top + kBandHeight)};
      fn(Tile{job_, channels_, homography, item, job_.image_of(item), rect});
    }
  }

  // The same for all of them, on the host's threads.
  template <class Fn>
  void for_each(const Context& context, const Fn& fn) const {
    const Images& target = job_.target;
    const int64_t elements =
        target.channels * target.width * min<int64_t>(target.height, kBandHeight);
    context.parallel_for(target.count * in_item(),
                         ceil_div(kTaskElements, max<int64_t>(elements, 1)),
                         [&](int64_t begin, int64_t end) { for_each(begin, end, fn); });
  }

 private:
  Job job_;
  const Channels& channels_;
  bool transposed_;
};

int64_t partial_bytes(const Job& job) {
  if (job.target.elements() == 0) return 0;
  return job.target.count * Bands(job, {}).in_item() * int64_t{sizeof(Matrix3)};
}

bool needs_float_sums(const Job& job) { return size_of(job.source.dtype) < 4; }

void matrix_gradient(const Context& context, const Job& job, const Channels& channels,
                     const Matrices& result, Matrix3* partials) {
  const bool moves = job.interpolation != Interpolation::nearest && job.target.elements() > 0;
  const Bands bands(job, channels);
  if (moves) {
    bands.for_each(context, [&](const Tile& band) {
      Matrix3 sum = {};
      for_each_tile(band, [&](const Tile& tile) {
        if (!tile.blank) ONEOP_WARP_GRADIENT(add_matrix_gradient, tile)(tile, sum);
      });
      bands.orient(sum);
      std::copy_n(sum, 9, partials[band.item * bands.in_item() + band.rect.y0 / kBandHeight]);
    });
  }
  const int64_t share = moves ? bands.in_item() * (result.count == 1 ? job.target.count : 1) : 0;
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

void add_to_strip(const Tile& tile, const Strip& strip) {
  const Frame& frame = tile.frame;
  if (tile.blank || (frame.valid && !reaches(strip, frame.origin_y + frame.low_y - 1,
                                             frame.high_y - frame.low_y + 4, tile.job.border)))
    return;
  ONEOP_WARP_GRADIENT(add_source_gradient, tile)(tile, strip);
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

  const Bands bands(job, channels);
  Images sums = result;
  if (needs_float_sums(job)) {
    sums.data = float_sums;
    sums.dtype = DType::float32;
  }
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
      const int64_t first = reader->second * bands.in_item();
      bands.for_each(first, first + bands.in_item(), [&](const Tile& band) {
        for_each_tile(band, [&](const Tile& tile) { add_to_strip(tile, strip); });
      });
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
  const Channels padding{{{job.valid.pad_value, 0, 1}}};
  Bands(job, channels).for_each(context, [&](const Tile& band) {
    for_each_tile(band, write_tile);
    const Images& target = band.job.target;
    const Rect whole{0, band.rect.y0, target.width, min(band.rect.y0 + kBandHeight, target.height)};
    for_each_margin(whole, band.rect,
                    [&](const Rect& part) { write_tile(band.blanked(part, padding)); });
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
