// The warp on the GPU. A block takes one tile of one output image: its first thread inverts the
// matrix and sets up the frame, then each thread samples a column of pixels in all channels.
#include <oneop/cuda.h>

#include "sampler.h"

namespace oneop::ops::warp::gpu {
namespace {

using cuda::Block;
using cuda::kThreads;

constexpr int kTile = 32;  // a tile's side, so that a warp of threads writes one row
constexpr int kRowsAtOnce = kThreads / kTile;

// Per-channel values travel as kernel arguments, since nothing may be copied to the device. So a
// call with more distinct channels than this takes several launches.
struct ChannelGroup {
  static constexpr int kCapacity = 64;

  int64_t first, last;
  bool uniform;
  Channel entries[kCapacity];

  ONEOP_FN const Channel& operator[](int64_t channel) const {
    return entries[uniform ? 0 : channel - first];
  }
};

template <class Fn>
void for_each_group(const Job& job, const Channels& channels, const Fn& fn) {
  const int64_t count = job.source.channels;
  const int64_t step = channels.uniform() ? count : ChannelGroup::kCapacity;
  for (int64_t first = 0; first < count; first += step) {
    ChannelGroup group{first, min(first + step, count), channels.uniform(), {}};
    for (int64_t i = 0; i < min<int64_t>(group.last - first, ChannelGroup::kCapacity); ++i) {
      group.entries[i] = channels[first + i];
    }
    fn(group);
  }
}

ONEOP_FN int64_t tiles_in_item(const Job& job) {
  return job.target.channels == 0
             ? 0
             : ceil_div(job.target.width, kTile) * ceil_div(job.target.height, kTile);
}
int64_t tile_count(const Job& job) { return job.target.count * tiles_in_item(job); }

// What the threads of a block share.
struct Tile {
  int64_t item, image;
  Rect rect;
  Homography homography;
  Frame frame;

  ONEOP_FN void prepare(const Block& block, const Job& job) {
    block.step([&](int thread) {
      if (thread != 0) return;
      const int64_t across = ceil_div(job.target.width, kTile);
      item = block.index / tiles_in_item(job);
      image = job.image_of(item);
      const int64_t number = block.index - item * tiles_in_item(job);
      const int64_t x = number % across * kTile;
      const int64_t y = number / across * kTile;
      rect = {x, y, min(x + kTile, job.target.width), min(y + kTile, job.target.height)};
      homography = job.homography(item);
      frame = Frame::over(homography, rect);
    });
  }

  // Calls fn(pixel) for each of one thread's pixels.
  template <class T, int K, class Fn>
  ONEOP_FN void for_each_pixel(int thread, const Job& job, const ChannelGroup& channels,
                               const Fn& fn) const {
    using Where = Site<K, Real<T>>;
    const int64_t x = rect.x0 + thread % kTile;
    if (x >= rect.x1) return;
    for (int64_t y = rect.y0 + thread / kTile; y < rect.y1; y += kRowsAtOnce) {
      const bool near = frame.valid && !std::is_same_v<T, double>;
      fn(Pixel<T, K, ChannelGroup>{
          job, channels, channels.first, channels.last, item, image, x, y,
          near ? Where::near(job, frame, x, y) : Where::exact(job, homography, x, y)});
    }
  }
};

template <class T, int K>
struct Forward {
  using Shared = Tile;

  Job job;
  ChannelGroup channels;

  ONEOP_FN void operator()(const Block& block, Tile& tile) const {
    tile.prepare(block, job);
    block.each([&](int thread) {
      tile.for_each_pixel<T, K>(thread, job, channels, [](const auto& pixel) { pixel.forward(); });
    });
  }
};

// Each tile's share of its matrix's gradient, summed within the block.
template <class T, int K>
struct MatrixPartials {
  struct Shared {
    Tile tile;
    double sums[9][kThreads];
  };

  Job job;
  ChannelGroup channels;
  Nine* partials;

  ONEOP_FN void operator()(const Block& block, Shared& shared) const {
    Tile& tile = shared.tile;
    tile.prepare(block, job);
    block.step([&](int thread) {
      Nine sum = {};
      tile.for_each_pixel<T, K>(thread, job, channels, [&](const auto& pixel) {
        pixel.add_matrix_gradient(tile.homography, sum);
      });
      ONEOP_UNROLL
      for (int i = 0; i < 9; ++i) shared.sums[i][thread] = sum[i];
    });
    block.sum(shared.sums);
    block.each([&](int i) {
      if (i < 9)
        partials[block.index][i] =
            shared.sums[i][0] + (channels.first == 0 ? 0 : partials[block.index][i]);
    });
  }
};

// One block for each matrix adds up its `share` of the partial sums.
struct MatrixTotals {
  struct Shared {
    double sums[9][kThreads];
    Homography homography;
    Nine total;
  };

  Job job;
  Matrices result;
  const Nine* partials;
  int64_t share;

  ONEOP_FN void operator()(const Block& block, Shared& shared) const {
    block.step([&](int thread) {
      for (int i = 0; i < 9; ++i) {
        double sum = 0;
        for (int64_t part = thread; part < share; part += kThreads)
          sum += partials[block.index * share + part][i];
        shared.sums[i][thread] = sum;
      }
    });
    block.sum(shared.sums);
    block.step([&](int i) {
      if (i < 9) shared.total[i] = shared.sums[i][0];
      if (i == 0) shared.homography = job.matrix(block.index);
    });
    block.each([&](int i) {
      if (i >= result.rows * 3) return;
      store(result.data, result.dtype, result.offset(block.index, i),
            shared.homography.given_gradient(shared.total, i));
    });
  }
};

// Atomic sums of floats depend on their order, but sums of integers do not. So when asked to be
// deterministic, the source's gradient adds up in fixed point, scaled so that nothing can overflow.
struct FixedPoint {
  int64_t* largest;  // the bits of the largest finite gradient, as a double; null when not in use
  int64_t* sums;
  int headroom;  // bits for the number of pixels that may add to one sum, and for their weights

  ONEOP_FN int shift() const {
    int exponent = 0;
    ::frexp(bit_cast<double>(*largest), &exponent);
    return 62 - headroom - exponent;
  }
};

struct LargestGradient {
  using Shared = int64_t[kThreads];
  static constexpr int kEach = 16;

  Job job;
  ChannelGroup channels;
  int64_t* largest;

  ONEOP_FN int64_t count() const {
    return job.target.count * (channels.last - channels.first) * job.target.height *
           job.target.width;
  }

  ONEOP_FN void operator()(const Block& block, Shared& found) const {
    const Images& it = job.target;
    block.step([&](int thread) {
      double best = 0;
      for (int k = 0; k < kEach; ++k) {
        const int64_t i = (block.index * kEach + k) * kThreads + thread;
        if (i >= count()) break;
        const int64_t plane = i / it.width / it.height;
        const int64_t c = channels.first + plane % (channels.last - channels.first);
        const int64_t offset = it.offset(plane / (channels.last - channels.first), c,
                                         i / it.width % it.height, i % it.width);
        const double size = abs(load<double>(it.data, it.dtype, offset) * channels[c].scale);
        if (is_finite(size)) best = max(best, size);
      }
      // Doubles that are not negative order like their bits.
      found[thread] = bit_cast<int64_t>(best);
    });
    block.each([&](int thread) {
      if (thread != 0) return;
      int64_t best = 0;
      for (const int64_t each : found) best = max(best, each);
      atomic_max(largest, best);
    });
  }
};

template <class T, int K>
struct Scatter {
  using Shared = Tile;

  Job job;
  ChannelGroup channels;
  Images sums;
  FixedPoint fixed;

  ONEOP_FN void operator()(const Block& block, Tile& tile) const {
    tile.prepare(block, job);
    block.each([&](int thread) {
      const int shift = fixed.largest == nullptr ? 0 : fixed.shift();
      tile.for_each_pixel<T, K>(thread, job, channels, [&](const auto& pixel) {
        pixel.add_source_gradient(sums, 0, sums.height, [&](int64_t offset, Real<T> share) {
          // Infinities and NaN give the same sum in any order.
          if (fixed.largest == nullptr || !is_finite(share)) {
            atomic_add(static_cast<Real<T>*>(sums.data) + offset, share);
          } else {
            atomic_add(fixed.sums + offset, int64_t(::rint(::ldexp(double(share), shift))));
          }
        });
      });
    });
  }
};

struct Clear {
  Images sums;
  FixedPoint fixed;

  ONEOP_FN void operator()(int64_t i) const {
    store(sums.data, sums.dtype, i, 0.0F);
    if (fixed.largest == nullptr) return;
    fixed.sums[i] = 0;
    if (i == 0) *fixed.largest = 0;
  }
};

struct Finish {
  Images sums, result;
  FixedPoint fixed;

  ONEOP_FN void operator()(int64_t i) const {
    auto total = load<double>(sums.data, sums.dtype, i);
    if (fixed.largest != nullptr) total += ::ldexp(double(fixed.sums[i]), -fixed.shift());
    store(result.data, result.dtype, i, total);
  }
};

// The parts of the workspace, in bytes and in order.
struct Parts {
  int64_t partials, fixed, floats;

  Parts(const Context& context, const Job& job, bool source_wanted, bool matrices_wanted)
      : partials(matrices_wanted ? tile_count(job) * int64_t{sizeof(Nine)} : 0),
        fixed(source_wanted && context.deterministic() ? (job.source.elements() + 1) * 8 : 0),
        floats(source_wanted && size_of(job.source.dtype) < 4 ? job.source.elements() * 4 : 0) {}
};

void matrix_gradient(const Context& context, const Job& job, const Channels& channels,
                     const Matrices& result) {
  auto* partials = context.workspace<Nine>();
  int64_t share = 0;
  dispatch(job, [&](auto zero, auto taps) {
    if constexpr (decltype(taps)::value > 1) {
      share = result.count == 1 ? tile_count(job) : tiles_in_item(job);
      for_each_group(job, channels, [&](const ChannelGroup& group) {
        cuda::launch(context, tile_count(job),
                     MatrixPartials<decltype(zero), decltype(taps)::value>{job, group, partials});
      });
    }
  });
  cuda::launch(context, result.count, MatrixTotals{job, result, partials, share});
}

void source_gradient(const Context& context, const Job& job, const Channels& channels,
                     const Images& result, const Parts& parts) {
  char* scratch = context.workspace<char>() + parts.partials;
  FixedPoint fixed{};
  if (parts.fixed > 0) {
    const int64_t pixels = job.target.count * job.target.height * job.target.width;
    auto* words = reinterpret_cast<int64_t*>(scratch);
    fixed = {words, words + 1, 65 - __builtin_clzll(static_cast<uint64_t>(pixels) | 1U)};
  }
  Images sums = result;
  if (parts.floats > 0) sums.data = scratch + parts.fixed, sums.dtype = DType::float32;

  cuda::for_each(context, result.elements(), Clear{sums, fixed});
  for_each_group(job, channels, [&](const ChannelGroup& group) {
    const LargestGradient body{job, group, fixed.largest};
    if (parts.fixed > 0)
      cuda::launch(context, ceil_div(body.count(), int64_t{kThreads} * LargestGradient::kEach),
                   body);
  });
  for_each_group(job, channels, [&](const ChannelGroup& group) {
    dispatch<Floating>(job, [&](auto zero, auto taps) {
      cuda::launch(context, tile_count(job),
                   Scatter<decltype(zero), decltype(taps)::value>{job, group, sums, fixed});
    });
  });
  if (parts.fixed > 0 || parts.floats > 0)
    cuda::for_each(context, result.elements(), Finish{sums, result, fixed});
}

}  // namespace

void forward(const Context& context, const Job& job, const Channels& channels) {
  for_each_group(job, channels, [&](const ChannelGroup& group) {
    dispatch(job, [&](auto zero, auto taps) {
      cuda::launch(context, tile_count(job),
                   Forward<decltype(zero), decltype(taps)::value>{job, group});
    });
  });
}

int64_t workspace(const Context& context, const Job& job, bool source_wanted,
                  bool matrices_wanted) {
  const Parts parts(context, job, source_wanted, matrices_wanted);
  return parts.partials + parts.fixed + parts.floats;
}

void backward(const Context& context, const Job& job, const Channels& channels,
              const Gradients& gradients) {
  const bool source_wanted = gradients.source.data != nullptr;
  const bool matrices_wanted = gradients.matrices.data != nullptr;
  if (matrices_wanted) matrix_gradient(context, job, channels, gradients.matrices);
  if (source_wanted) {
    source_gradient(context, job, channels, gradients.source,
                    Parts(context, job, true, matrices_wanted));
  }
}

}  // namespace oneop::ops::warp::gpu
