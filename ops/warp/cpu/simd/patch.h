// Patches: small dense copies of a block's part of the source, with the border applied.
#pragma once

#include <numeric>

#include "block.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

// How a kernel takes its source: P planes at a time, whose pixels hold C channels of type T.
template <class T, int C, int P = 1>
struct PixelFormat {
  using Type = T;
  static constexpr int kChannels = C;
  static constexpr int kPlanes = P;
  static constexpr int kPixel = C * sizeof(T);
  static constexpr int kGroup = C * P;
};

// Calls fn(format, begin, end) for ranges of the source's channels, in whole groups of that format.
// The planes of a group share the work of their positions.
template <class T, class Fn>
HWY_INLINE void for_each_format(const Tile& tile, const Fn& fn) {
  const Images& source = tile.job.source;
  const int64_t channels = source.channels;
  if constexpr (sizeof(T) != 2 || HWY_TARGET != HWY_SSE2) {
    if (source.interleaved() && channels == 3) return fn(PixelFormat<T, 3>{}, 0, 3);
    if (source.interleaved() && channels == 4) return fn(PixelFormat<T, 4>{}, 0, 4);
  }
  int64_t done = 0;
  if constexpr (sizeof(T) != 2) {
    done = channels / 3 * 3;
    if (done > 0) fn(PixelFormat<T, 1, 3>{}, 0, done);
  }
  if (done < channels) fn(PixelFormat<T, 1>{}, done, channels);
}

// Calls fn(row, column, y, x, step, count) where `count` pixels from (column, row) of the area
// stand for (x, y), (x + step, y) and so on in the image. Those that it leaves out are the border
// value.
template <class Fn>
HWY_INLINE void for_each_run(const Area& area, const Images& images, Border border, const Fn& fn) {
  for_each_span(area.x, area.width, images.width, border,
                [&](int column, int64_t x, int step, int count) HWY_ATTR {
                  for_each_span(area.y, area.height, images.height, border,
                                [&](int row, int64_t y, int down, int rows) HWY_ATTR {
                                  for (int i = 0; i < rows; ++i, y += down)
                                    fn(row + i, column, y, x, step, count);
                                });
                });
}

// Gives a block its pixels, in the format F.
template <class F>
class Reader {
  using T = typename F::Type;
  static constexpr int C = F::kChannels;  // NOLINT(readability-identifier-naming)
  static constexpr int kPixel = F::kPixel;

 public:
  explicit Reader(const Tile& tile)
      : tile_(tile),
        direct_(tile.job.source.x_stride * sizeof(T) == kPixel &&
                (C == 1 || tile.job.source.channel_stride == 1)) {}

  // For a kernel whose loads touch `slack` bytes after the taps.
  Access access(int slack) const {
    Access access{kPixel, F::kPlanes, slack, direct_};
    constexpr int kRunBytes = 24;  // copied in a run, in the time of a lone pixel
    if (direct_) access.run = max(kRunBytes / kPixel, 1);
    return access;
  }

  // Where offsets count from, and the bytes from one plane to the next.
  struct Planes {
    const uint8_t* first;
    ptrdiff_t step;
  };

  // Readies the block's pixels, for the channels from `first`.
  template <class OutputBlock>
  HWY_INLINE void read(const OutputBlock& block, int64_t first) {
    first_ = first;
    planes_ = block.place == Place::image ? in_image(block.area.x, block.area.y) : in_patch();
    for (int p = 0; p < F::kPlanes && block.place == Place::patch; ++p) copy(block, p);
  }

  // The pixels of the row that was last located.
  template <class OutputBlock>
  HWY_INLINE Planes row(const OutputBlock& block) {
    if (HWY_UNLIKELY(block.place == Place::cells)) copy_cells(block);
    return planes_;
  }

 private:
  const T* plane(int p) const {
    const Images& source = tile_.job.source;
    return static_cast<const T*>(source.data) + source.offset(tile_.image, first_ + p * C);
  }

  Planes in_patch() const { return {patch_[0], sizeof patch_[0]}; }
  Planes in_image(int64_t x, int64_t y) const {
    const Images& source = tile_.job.source;
    return {reinterpret_cast<const uint8_t*>(plane(0) + source.offset(0, 0, y, x)),
            source.channel_stride * ptrdiff_t{sizeof(T)}};
  }

  template <class OutputBlock>
  HWY_NOINLINE HWY_FLATTEN void copy(const OutputBlock& block, int p) {
    const Images source = tile_.job.source;
    const T* from = plane(p);
    const ptrdiff_t y_step = block.y_step;
    if (block.partial) fill(first_ + p * C, patch_[p], block.patch_bytes());
    for_each_run(block.area, source, tile_.job.border,
                 [&](int row, int column, int64_t y, int64_t x, int step, int count) HWY_ATTR {
                   copy_run(source, from + source.offset(0, 0, y, x),
                            patch_[p] + row * y_step + column * kPixel, step, count);
                 });
  }

  template <class OutputBlock>
  HWY_NOINLINE void copy_cells(const OutputBlock& block) {
    const T* from = plane(0);
    const int64_t channel_stride = tile_.job.source.channel_stride;
    for (int p = 0; p < F::kPlanes && block.partial; ++p) {
      fill(first_ + p * C, patch_[p], block.patch_bytes());
    }
    const auto copy_taps = [&](ptrdiff_t cell, int64_t offset, auto count) HWY_ATTR {
      for (int p = 0; p < F::kPlanes; ++p) {
        memcpy(patch_[p] + cell, from + offset + p * channel_stride, count * kPixel);
      }
    };
    block.cells.template for_each_tap<kPixel, C>(copy_taps);
  }

  void fill(int64_t first, uint8_t* patch, ptrdiff_t bytes) const {
    alignas(64) uint8_t pattern[kPattern] = {};
    for (int c = 0; c < C; ++c) {
      const T value = T(tile_.channels[first + c].border);
      for (int i = 0; i < kPattern; i += kPixel)
        memcpy(pattern + i + c * sizeof(T), &value, sizeof(T));
    }
    const Bytes d;
    for (ptrdiff_t i = 0; i < bytes; i += kPattern) {
      for (int k = 0; k < kPattern; k += kVector)
        hn::Store(hn::Load(d, pattern + k), d, patch + i + k);
    }
  }

  HWY_INLINE void copy_run(const Images& source, const T* from, uint8_t* to, int step,
                           int count) const {
    const int bytes = count * kPixel;
    if (step == 1 && direct_ && bytes >= kVector) {
      const auto copy_vector = [&](int i) HWY_ATTR {
        hn::StoreU(hn::LoadU(Bytes{}, reinterpret_cast<const uint8_t*>(from) + i), Bytes{}, to + i);
      };
      for (int i = 0; i < bytes - kVector; i += kVector) {
        copy_vector(i);
        asm volatile("");  // or the compiler calls memcpy, which costs more than these short runs
      }
      return copy_vector(bytes - kVector);  // which may overlap the one before
    }
    _Pragma("GCC unroll 2") for (int i = 0; i < count; ++i) {
      memcpy(to + i * kPixel, from + i * step * source.x_stride, kPixel);
    }
  }

  static constexpr int kVector = kLanes * 4;
  static constexpr int kPattern = std::lcm(kPixel, 2 * kVector);

  static_assert(kPatchBytes / F::kPlanes % kCacheLine == 0, "each plane is aligned");

  const Tile& tile_;
  bool direct_;  // whether the image itself has that format
  Planes planes_{};
  int64_t first_ = 0;  // the channel last read
  alignas(64) uint8_t patch_[F::kPlanes][kPatchBytes / F::kPlanes + 2 * kPattern];
};

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
