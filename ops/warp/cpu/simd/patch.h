// Patches: small dense copies of a block's part of the source, with the border applied.
#pragma once

#include <numeric>

#include "block.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

// How a kernel takes its source: P planes at a time, whose pixels hold C channels of type T.
template <class T, int C, int P = 1, int kBytes = C * sizeof(T)>
struct PixelFormat {
  using Type = T;
  static constexpr int kChannels = C;
  static constexpr int kPlanes = P;
  static constexpr int kPixel = kBytes;
  static constexpr int kGroup = C * P;
  // Whether the channels are planes in the image, and come together only in a patch.
  static constexpr bool kJoined = kBytes != C * sizeof(T);
  // In an image of that layout: the elements from one pixel to the next, and a group's planes.
  static constexpr int kStride = kJoined ? 1 : C;
  static constexpr int kImagePlanes = kGroup / kStride;
};

// Calls fn(form, begin, end) for ranges of the source's channels, in whole groups of that form.
template <class T, class Fn>
HWY_INLINE void for_each_format(const Tile& tile, const Fn& fn) {
  const Images& source = tile.job.source;
  const int64_t channels = source.channels;
  if constexpr (sizeof(T) != 2) {
    if (source.interleaved() && channels == 3) return fn(PixelFormat<T, 3>{}, 0, 3);
    if (source.interleaved() && channels == 4) return fn(PixelFormat<T, 4>{}, 0, 4);
  }
  int64_t threes = 0;  // planes that share the work of their positions
  if constexpr (std::is_same_v<T, float>) {
    threes = channels / 3 * 3;
    if (threes > 0) fn(PixelFormat<T, 1, 3>{}, 0, threes);
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    // Joining costs for each source pixel, so it does not pay where the image shrinks much.
    const Frame& frame = tile.frame;
    if (abs(frame.u[0] * frame.v[1] - frame.u[1] * frame.v[0]) < 9) threes = channels / 3 * 3;
    if (threes > 0) fn(PixelFormat<T, 3, 1, 4>{}, 0, threes);
  }
  if (threes < channels) fn(PixelFormat<T, 1>{}, threes, channels);
}

// Calls fn(row, column, y, x, count) where `count` pixels from (column, row) of the area stand for
// those from (x, y) of the image. The pixels that it leaves out are the border value.
template <class Fn>
HWY_INLINE void for_each_run(const Area& area, const Images& images, Border border, const Fn& fn) {
  const int64_t width = images.width;
  const int64_t height = images.height;
  const bool folds = border != Border::constant;
  const auto within = [](int64_t i, int size) {
    return static_cast<int>(clamp<int64_t>(i, 0, size));
  };
  const int top = folds ? 0 : within(-area.y, area.height);
  const int bottom = folds ? area.height : within(height - area.y, area.height);
  const int right = folds ? area.width : within(width - area.x, area.width);
  for (int column = folds ? 0 : within(-area.x, area.width); column < right;) {
    const int64_t x = fold(area.x + column, width, border);
    const bool ascends = x == area.x + column || border == Border::wrap;
    const int count = ascends ? within(width - x, right - column) : 1;
    for (int row = top; row < bottom; ++row) {
      fn(row, column, fold(area.y + row, height, border), x, count);
    }
    column += count;
  }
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
        direct_(!F::kJoined && tile.job.source.x_stride * sizeof(T) == kPixel &&
                (C == 1 || tile.job.source.channel_stride == 1)) {}

  // For a kernel whose loads touch `slack` bytes after the taps.
  Access access(int slack) const { return {kPixel, F::kPlanes, slack, direct_}; }

  // The bytes from one plane to the next.
  HWY_INLINE ptrdiff_t plane_step(Place place) const {
    return place == Place::image ? tile_.job.source.channel_stride * sizeof(T) : sizeof patch_[0];
  }

  // The address from which the block's offsets count, for the channels from `first`.
  template <class OutputBlock>
  HWY_INLINE const uint8_t* read(const OutputBlock& block, int64_t first) {
    const Images& source = tile_.job.source;
    if (block.place == Place::image) {
      return reinterpret_cast<const uint8_t*>(
          static_cast<const T*>(source.data) +
          source.offset(tile_.image, first, block.area.y, block.area.x));
    }
    for (int p = 0; p < F::kPlanes; ++p) copy(block, first + p * C, patch_[p]);
    return reinterpret_cast<const uint8_t*>(patch_);
  }

 private:
  template <class OutputBlock>
  HWY_NOINLINE void copy(const OutputBlock& block, int64_t first, uint8_t* patch) const {
    const Images source = tile_.job.source;
    const T* plane = static_cast<const T*>(source.data) + source.offset(tile_.image, first);
    const ptrdiff_t y_step = block.y_step;
    if (block.partial) fill(first, patch, block.patch_bytes());
    block.for_each_area([&](const Area& area, int offset) HWY_ATTR {
      for_each_run(area, source, tile_.job.border,
                   [&](int row, int column, int64_t y, int64_t x, int count) HWY_ATTR {
                     copy_run(source, plane + source.offset(0, 0, y, x),
                              patch + offset + row * y_step + column * kPixel, count);
                   });
    });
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

  HWY_INLINE void copy_run(const Images& source, const T* from, uint8_t* to, int count) const {
    if (direct_ && count * kPixel >= kVector) {
      return for_each_piece<kVector>(count * kPixel, [&](int i) HWY_ATTR {
        hn::StoreU(hn::LoadU(Bytes{}, reinterpret_cast<const uint8_t*>(from) + i), Bytes{}, to + i);
      });
    }
    const int64_t plane = source.channel_stride;
    if constexpr (F::kJoined) {
      if (source.x_stride == 1 && count >= 16) {
        return for_each_piece<16>(count, [&](int i) HWY_ATTR {
          const hn::Full128<uint8_t> d;
          const auto last = hn::LoadU(d, from + 2 * plane + i);
          hn::StoreInterleaved4(hn::LoadU(d, from + i), hn::LoadU(d, from + plane + i), last, last,
                                d, to + i * kPixel);
        });
      }
    }
    _Pragma("GCC unroll 1") for (int i = 0; i < count; ++i, from += source.x_stride, to += kPixel) {
      if (plane == 1) {
        memcpy(to, from, C * sizeof(T));
      } else {
        for (int c = 0; c < C; ++c) memcpy(to + c * sizeof(T), from + c * plane, sizeof(T));
      }
    }
  }

  // Calls fn(i) for pieces [i, i + kSize) that cover `count`, which is no less. Some may overlap.
  template <int kSize, class Fn>
  static HWY_INLINE void for_each_piece(int count, const Fn& fn) {
    for (int i = 0; i < count - kSize; i += kSize) {
      fn(i);
      asm volatile("");  // or the compiler calls memcpy, which costs more than these short runs
    }
    fn(count - kSize);
  }

  static constexpr int kVector = kLanes * 4;
  static constexpr int kPattern = std::lcm(kPixel, 2 * kVector);

  static_assert(kPatchBytes / F::kPlanes % kCacheLine == 0, "each plane is aligned");

  const Tile& tile_;
  bool direct_;  // whether the image itself has that form
  alignas(64) uint8_t patch_[F::kPlanes][kPatchBytes / F::kPlanes + 2 * kPattern];
};

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
