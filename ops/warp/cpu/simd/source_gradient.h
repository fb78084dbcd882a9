// A tile's share of the source's gradient.
//
// Each block adds its shares into a patch of zeros, whose pixels hold up to four channels, so that
// one vector operation serves them all. Then the patch is added to the image, undoing the border.
#pragma once

#include <memory>

#include "next_block.h"
#include "patch.h"
#include "upstream.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

constexpr int kGradientRoom = 96 * 1024;  // for a whole block at any angle

// The calling thread's patch, which is too large for the 128 KB stacks that some threads have.
inline uint8_t* gradient_patch() {
  struct alignas(64) Patch {
    uint8_t bytes[kGradientRoom];
  };
  static thread_local const std::unique_ptr<Patch> patch(new Patch);
  return patch->bytes;
}

// For groups of C channels.
template <int K, int C>
class SourceGradient {
 public:
  SourceGradient(const Tile& tile, const Strip& strip)
      : tile_(tile), strip_(strip), block_(tile, strip.sums, access()) {}

  void run(int64_t begin, int64_t end) {
    block_.cover([&]() HWY_ATTR {
      if (!reaches(strip_, block_.area.y, block_.area.height, tile_.job.border)) return;
      for (int64_t first = begin; first < end; first += C) run_group(first);
    });
  }

 private:
  static constexpr int kFloats = C == 1 ? 1 : 4;  // in a pixel of the patch
  static constexpr int kPixel = kFloats * sizeof(float);
  static constexpr int kAlong = C == 1 ? K : 4;
  using Quad = hn::Full128<float>;

  static Access access() {
    Access access{kPixel, 1, 0, false};
    access.columns = 4;
    access.room = kGradientRoom;
    access.run = C == 1 ? 4 : 2;
    return access;
  }

  HWY_NOINLINE void run_group(int64_t first) {
    const Images& target = tile_.job.target;
    const Area& area = block_.area;
    const NextBlock next(tile_, block_.rect);
    // The sums are wanted as this block ends, the gradients as the next begins.
    const Rect sums{max<int64_t>(area.x, 0), max(area.y, strip_.top),
                    min(area.x + area.width, strip_.sums.width),
                    min(area.y + area.height, strip_.bottom)};
    const bool cells = block_.place == Place::cells;
    Prefetcher<C> writes(strip_.sums, tile_.image, first, cells ? Rect{} : sums, block_.height);
    Prefetcher<C> reads(target, next.item, first, next.target, block_.height);
    memset(patch_, 0, block_.patch_bytes());
    for (int row = 0; row < block_.height; ++row) {
      writes.step();
      block_.locate(row);
      reads.step();
      prepare(first, row);
      scatter();
      if (cells) flush_cells(first);
    }
    if (!cells) flush(first);
  }

  // Fills the three tables for a row of the block.
  HWY_INLINE void prepare(int64_t first, int row) {
    const Floats d;
    alignas(64) float upstream[C][kBlockWidth];
    load_upstream(tile_, block_.rect, row, first, upstream);
    for (ptrdiff_t i = 0, lanes = block_.pitch; i < lanes; i += kLanes) {
      VF wx[K];
      VF wy[K];
      weigh_lanes(K == 1 ? hn::Zero(d) : hn::Load(d, block_.fx + i), wx);
      weigh_lanes(K == 1 ? hn::Zero(d) : hn::Load(d, block_.fy + i), wy);
      if constexpr (C == 1) {
        for (int k = 0; k < K; ++k) wy[k] = hn::Mul(wy[k], hn::Load(d, upstream[0] + i));
        if constexpr (K == 1) hn::Store(wx[0], d, along_ + i * kAlong);
        if constexpr (K == 2) hn::StoreInterleaved2(wx[0], wx[1], d, along_ + i * kAlong);
        if constexpr (K == 4)
          hn::StoreInterleaved4(wx[0], wx[1], wx[2], wx[3], d, along_ + i * kAlong);
      } else {
        VF planes[4];
        VF pixels[4];
        for (int c = 0; c < 4; ++c) planes[c] = hn::Load(d, upstream[min(c, C - 1)] + i);
        transpose(planes, pixels);
        for (int k = 0; k < 4; ++k) hn::Store(pixels[k], d, along_ + i * kAlong + k * kLanes);
        for (int k = 0; k < K; ++k) hn::Store(wx[k], d, across_[k] + i);
      }
      for (int k = 0; k < K; ++k) hn::Store(wy[k], d, down_[k] + i);
    }
  }

  // A vector holds as many neighbouring taps of a row as fit.
  HWY_INLINE void scatter() {
    const hn::CappedTag<float, K * kFloats> d;
    constexpr int kTaps = static_cast<int>(hn::MaxLanes(d)) / kFloats;
    const ptrdiff_t y_step = block_.y_step;
    uint8_t* const patch = patch_;  // or each store would reload it
    // A load that overlaps part of a recent store stalls, so neighbouring lanes take separate
    // passes. Extra lanes have a gradient of zero.
    ONEOP_UNROLL
    for (int pass = 0; pass < 4; ++pass) {
      for (ptrdiff_t base = 0, lanes = block_.pitch; base < lanes; base += kLanes) {
        ONEOP_UNROLL
        for (int part = 0; part < kLanes / 4; ++part) {
          const ptrdiff_t lane = base + 4 * part + pass;
          hn::Vec<decltype(d)> shares[K / kTaps];
          ONEOP_UNROLL
          for (int k = 0; k < K; k += kTaps) {
            if constexpr (C == 1) {
              shares[0] = hn::Load(d, along_ + lane * kAlong);
            } else {
              auto weight = hn::Set(d, across_[k][lane]);
              if constexpr (kTaps == 2)
                weight = hn::ConcatUpperLower(d, hn::Set(d, across_[k + 1][lane]), weight);
              // Where transpose() left it.
              const float* gradient = along_ + (base + pass * (kLanes / 4) + part) * kAlong;
              shares[k / kTaps] = hn::Mul(hn::LoadDup128(d, gradient), weight);
            }
          }
          uint8_t* taps = patch + block_.offsets[lane];
          ONEOP_UNROLL
          for (int row = 0; row < K; ++row, taps += y_step) {
            const auto down = hn::Set(d, down_[row][lane]);
            ONEOP_UNROLL
            for (int k = 0; k < K; k += kTaps) {
              auto* sum = reinterpret_cast<float*>(taps + k * kPixel);
              hn::StoreU(hn::MulAdd(shares[k / kTaps], down, hn::LoadU(d, sum)), d, sum);
            }
          }
        }
      }
    }
  }

  HWY_INLINE HWY_FLATTEN void flush(int64_t first) const {
    const Images sums = strip_.sums;
    const int64_t top = strip_.top;
    const int64_t bottom = strip_.bottom;
    const ptrdiff_t y_step = block_.y_step;
    float* plane = static_cast<float*>(sums.data) + sums.offset(tile_.image, first);
    for_each_run(block_.area, sums, tile_.job.border,
                 [&](int row, int column, int64_t y, int64_t x, int step, int count) HWY_ATTR {
                   if (y < top || y >= bottom) return;
                   const uint8_t* from = patch_ + row * y_step + column * kPixel;
                   add_run(reinterpret_cast<const float*>(from), sums,
                           plane + sums.offset(0, 0, y, x), step, count);
                 });
  }

  // Leaves the cells zero for the next row.
  HWY_NOINLINE void flush_cells(int64_t first) const {
    const Images sums = strip_.sums;
    float* plane = static_cast<float*>(sums.data) + sums.offset(tile_.image, first);
    const int64_t begin = strip_.top * sums.y_stride;
    const int64_t end = strip_.bottom * sums.y_stride;
    const uint8_t* const patch = patch_;
    block_.cells.template for_each_tap<kPixel, 0>(
        [&](ptrdiff_t cell, int64_t offset, auto /*one*/) HWY_ATTR {
          if (offset >= begin && offset < end)
            add_pixel(reinterpret_cast<const float*>(patch + cell), sums, plane + offset);
        });
    memset(patch_, 0, block_.patch_bytes());
  }

  static HWY_INLINE void add_pixel(const float* from, const Images& sums, float* to) {
    if (C == 4 && sums.channel_stride == 1) {
      hn::StoreU(hn::Add(hn::LoadU(Quad{}, to), hn::Load(Quad{}, from)), Quad{}, to);
    } else {
      for (int c = 0; c < C; ++c) to[c * sums.channel_stride] += from[c];
    }
  }

  // Adds `count` pixels of the patch to a row of the image, `step` pixels apart.
  static HWY_INLINE void add_run(const float* from, const Images& sums, float* to, int step,
                                 int count) {
    ptrdiff_t i = 0;
    const auto add_vectors = [&](auto d) HWY_ATTR {
      constexpr auto kCount = static_cast<int>(hn::MaxLanes(decltype(d){}));
      for (; i + kCount <= count; i += kCount) {
        hn::Vec<decltype(d)> planes[4];
        split(d, from + i * kFloats, planes);
        if (C == 3 && sums.x_stride == 3) {
          hn::Vec<decltype(d)> old[3];
          hn::LoadInterleaved3(d, to + 3 * i, old[0], old[1], old[2]);
          for (int c = 0; c < C; ++c) planes[c] = hn::Add(old[c % 3], planes[c]);
          hn::StoreInterleaved3(planes[0], planes[1], planes[2], d, to + 3 * i);
          continue;
        }
        for (int c = 0; c < C; ++c) {
          float* run = to + c * sums.channel_stride + i;
          hn::StoreU(hn::Add(hn::LoadU(d, run), planes[c]), d, run);
        }
      }
    };
    if (step == 1 &&
        (sums.x_stride == 1 || (C == 3 && sums.x_stride == 3 && sums.channel_stride == 1))) {
      add_vectors(Floats{});
      add_vectors(Quad{});
    }
    _Pragma("GCC unroll 1") for (; i < count; ++i) {
      add_pixel(from + kFloats * i, sums, to + i * step * sums.x_stride);
    }
  }

  // A vector's worth of the patch's pixels, by channel.
  template <class D>
  static HWY_INLINE void split(D d, const float* from, hn::Vec<D> (&planes)[4]) {
    if constexpr (C == 1) {
      planes[0] = hn::LoadU(d, from);
    } else {
      hn::Vec<D> pixels[4];
      for (int k = 0; k < 4; ++k) pixels[k] = load_blocks(d, from + 4 * k, from + 4 * k + 16);
      transpose(pixels, planes);
    }
  }

  const Tile& tile_;
  const Strip& strip_;
  OutputBlock<K> block_;
  // A tap's share is the product of these. With one channel, `along_` holds the weights across and
  // `down_` includes the gradient. With more, it holds the channels' gradients.
  alignas(64) float along_[kBlockWidth * kAlong];
  alignas(64) float across_[K][kBlockWidth], down_[K][kBlockWidth];
  uint8_t* const patch_ = gradient_patch();
};

template <int K>
void source_gradient(const Tile& tile, const Strip& strip) {
  const int64_t channels = strip.sums.channels;
  const int64_t fours = channels / 4 * 4;
  if (fours > 0) SourceGradient<K, 4>(tile, strip).run(0, fours);
  if (channels - fours == 3) return SourceGradient<K, 3>(tile, strip).run(fours, channels);
  if (channels > fours) SourceGradient<K, 1>(tile, strip).run(fours, channels);
}

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
