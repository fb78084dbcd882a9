// The pixels of a framed tile: where each reads, found once for all its channels.
#pragma once

#include "tiles.h"

namespace oneop::ops::warp::gpu {

// A pointer that a tile holds. Unless told, nvcc allows for its being one into shared memory.
template <class T>
ONEOP_FN T* in_global_memory(void* pointer) {
#ifdef __CUDA_ARCH__
  __builtin_assume(__isGlobal(pointer));
#endif
  return static_cast<T*>(pointer);
}

template <int K>
struct Position {
  float dx, dy;            // the pixel, from the frame's centre
  float u, v, reciprocal;  // its position from the frame's origin, and 1 over their divisor
  float fx, fy;            // how far that is past the pixel at or before it
  int left, top;           // the first tap
  int target;              // the offset of the pixel's first channel from the tile's

  ONEOP_FN Position(const Job& job, const Tile& tile, int column, int row)
      : dx(float(column - (tile.width >> 1))),
        dy(float(row - (tile.height >> 1))),
        target(row * static_cast<int>(job.target.y_stride) +
               column * static_cast<int>(job.target.x_stride)) {
    const Frame& frame = tile.frame;
    reciprocal = 1 / ::fmaf(frame.d[0], dx, ::fmaf(frame.d[1], dy, 1));
    u = ::fmaf(frame.u[0], dx, ::fmaf(frame.u[1], dy, frame.u[2])) * reciprocal;
    v = ::fmaf(frame.v[0], dx, ::fmaf(frame.v[1], dy, frame.v[2])) * reciprocal;
    const float x = K == 1 ? ::rintf(u) : floor(u + frame.snap);
    const float y = K == 1 ? ::rintf(v) : floor(v + frame.snap);
    fx = ::fmaxf(u - x, 0);
    fy = ::fmaxf(v - y, 0);
    left = tile.origin_x + int(x) - kLead<K>;
    top = tile.origin_y + int(y) - kLead<K>;
  }
};

// One channel's taps.
template <int K>
struct Samples {
  float at[K][K];

  ONEOP_FN float operator()(int row, int column) const { return at[row][column]; }
};

// A live pixel. With kEdge, some of its taps may lie beyond the source.
template <int K, bool kEdge>
struct FramedPixel : Position<K> {
  // How many channels to load before using any, so as to wait for memory less often.
  static constexpr int kRun = K < 4 && !kEdge ? 3 : 1;

  int x[K], y[K];  // after folding. -1 stands for the border value

  ONEOP_FN FramedPixel(const Position<K>& position, const Images& images, Border border)
      : Position<K>(position) {
    ONEOP_UNROLL
    for (int k = 0; k < K; ++k) {
      x[k] = position.left + k;
      y[k] = position.top + k;
      if (!kEdge) continue;
      x[k] = fold(x[k], static_cast<int>(images.width), border);
      y[k] = fold(y[k], static_cast<int>(images.height), border);
    }
  }

  // Calls fn(row, column, offset in the image) for each tap of a channel that is not the border.
  template <class Fn>
  ONEOP_FN void for_each_tap(const Images& images, int channel, const Fn& fn) const {
    ONEOP_UNROLL
    for (int tap = 0; tap < K * K; ++tap) {
      const int row = tap / K;
      const int column = tap % K;
      if (kEdge && (x[column] | y[row]) < 0) continue;
      fn(row, column,
         y[row] * static_cast<int>(images.y_stride) +
             x[column] * static_cast<int>(images.x_stride) +
             channel * static_cast<int>(images.channel_stride));
    }
  }

  template <class T>
  ONEOP_FN Samples<K> read(const Job& job, const Tile& tile, int channel, float border) const {
    const T* image = in_global_memory<const T>(tile.source);
    Samples<K> samples;
    ONEOP_UNROLL
    for (int tap = 0; tap < K * K; ++tap) samples.at[tap / K][tap % K] = border;
    for_each_tap(job.source, channel, [&](int row, int column, int offset) {
      samples.at[row][column] = float(image[offset]);
    });
    return samples;
  }
};

// Calls live(pixel) or dead(position) for each of the calling thread's pixels in a framed tile. A
// dead pixel is the border value. `images` is the source or its gradient.
template <int K, class Live, class Dead>
ONEOP_FN void for_each_framed_pixel(const Job& job, const Images& images, const Tile& tile,
                                    const Live& live, const Dead& dead) {
  const auto width = static_cast<int>(images.width);
  const auto height = static_cast<int>(images.height);
  for_each_pixel(tile, [&](int column, int row) {
    const Position<K> at(job, tile, column, row);
    if ((at.left | at.top) >= 0 && at.left <= width - K && at.top <= height - K) {
      live(FramedPixel<K, false>(at, images, job.border));
    } else if (is_live<K>(at.left, at.top, width, height, job.border)) {
      live(FramedPixel<K, true>(at, images, job.border));
    } else {
      dead(at);
    }
  });
}

// Calls fn(first, values) for runs of channels. `values` is an array for fn's use, as long as the
// run.
template <int kRun, class Fn>
ONEOP_FN void for_each_run(const ChannelGroup& channels, const Fn& fn) {
  auto first = static_cast<int>(channels.first);
  const auto last = static_cast<int>(channels.last);
  if constexpr (kRun > 1) {
    ONEOP_ROLLED
    for (float values[kRun]; first <= last - kRun; first += kRun) fn(first, values);
  }
  ONEOP_ROLLED
  for (float values[1]; first < last; ++first) fn(first, values);
}

// Calls fn(element, k) for the target's element in each channel of a run, where it may be of type T
// or any that a normalised target has. The dtype is tested once, so accesses are in flight
// together.
template <class T, int kRun, class Fn>
ONEOP_FN void for_each_target(const Job& job, const Tile& tile, int pixel, int first,
                              const Fn& fn) {
  const auto visit = [&](auto* data) {
    ONEOP_UNROLL
    for (int k = 0; k < kRun; ++k) {
      fn(data[pixel + (first + k) * static_cast<int>(job.target.channel_stride)], k);
    }
  };
  if (job.target.dtype == dtype_of<T>) return visit(in_global_memory<T>(tile.target));
  if (job.target.dtype == DType::float32) return visit(in_global_memory<float>(tile.target));
  if (job.target.dtype == DType::float16) return visit(in_global_memory<Half>(tile.target));
  visit(in_global_memory<BFloat16>(tile.target));
}

// The gradients of a run of a pixel's samples, before they were normalised.
template <class T, int kRun>
ONEOP_FN void read_upstream(const Job& job, const ChannelGroup& channels, const Tile& tile,
                            int pixel, int first, float (&upstream)[kRun]) {
  for_each_target<T, kRun>(job, tile, pixel, first, [&](const auto& element, int k) {
    upstream[k] = float(element) * channels[first + k].scale;
  });
}

}  // namespace oneop::ops::warp::gpu
