// The forward kernel in which a vector holds one channel of neighbouring pixels.
#pragma once

#include "next_block.h"
#include "weights.h"
#include "writer.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

// Reads the source in the form F. Each row is located and then sampled, in separate loops, since
// the processor overlaps the rounds of a short loop better than those of a long one.
template <class F, int K>
class ByChannel {
  using T = typename F::Type;
  static constexpr int C = F::kChannels;  // NOLINT(readability-identifier-naming)
  static constexpr bool kHeavy = F::kGroup * sizeof(T) > 4;  // so that memory may be the limit
  using Lanes = Block<K, kStepped<T, K>>;
  using Source = Runs<K, F::kPixel, Weights<T, K>::kPaired>;
  using Output = Writer<F, K>;
  using Ahead = Lines<F::kImagePlanes>;

 public:
  explicit ByChannel(const Tile& tile)
      : tile_(tile), reader_(tile), block_(tile, tile.job.source, reader_.access(Source::kSlack)) {}

  void run(int64_t begin, int64_t end) {
    block_.cover([&]() HWY_ATTR {
      if (block_.place == Place::nowhere) return skip(begin, end);
      for (int64_t first = begin; first < end; first += F::kGroup) run_group(first);
    });
  }

 private:
  // For a block that is all border. The next may not be.
  HWY_NOINLINE void skip(int64_t begin, int64_t end) const {
    constexpr int kRows = 4;
    const Rect& rect = block_.rect;
    const NextBlock next(tile_, rect);
    Ahead reads(tile_.job.source, next.image, begin, next.source,
                static_cast<int>(ceil_div(block_.height, kRows)));
    for (int64_t y = rect.y0; y < rect.y1; y += kRows) {
      reads.step();
      emit_border(tile_, {rect.x0, y, rect.x1, min(y + kRows, rect.y1)}, begin, end);
    }
  }

  HWY_NOINLINE void run_group(int64_t first) {
    const Job& job = tile_.job;
    const Images& target = job.target;
    const Rect& rect = block_.rect;
    // Weighing taps that are all the border value may round it.
    bool restore = false;
    for (int c = 0; c < F::kGroup && block_.partial && K > 1 && !kStepped<T, K>; ++c)
      restore = restore || bit_cast<uint32_t>(tile_.channels[first + c].border) != 0;
    const bool alike = Output::suits(job);
    const bool streamed = sizeof(T) == 4 && alike && !restore && streams(job, rect);

    pixels_ = reader_.read(block_, first);
    plane_step_ = reader_.plane_step(block_.place);
    const NextBlock next(tile_, rect);
    Ahead reads(job.source, next.image, first, next.source,
                block_.height * (kHeavy ? block_.pitch / kLanes : 1));
    Ahead writes(target, next.item, first, streamed ? Rect{} : next.target, block_.height);
    // Locals, since the compiler must assume that any store may change the members.
    const ptrdiff_t plane = target.channel_stride;
    const ptrdiff_t y_stride = target.y_stride;
    const bool buffered = streamed || block_.width < block_.pitch;
    int64_t start = target.offset(tile_.item, first, rect.y0, rect.x0);
    for (int row = 0; row < block_.height; ++row, start += y_stride) {
      if constexpr (!kHeavy) reads.step();
      block_.locate(row, restore);
      writes.step();
      if (!alike || restore) {
        write_floats(reads, first, start, restore);
        continue;
      }
      constexpr int kRow = kBlockWidth * F::kStride;
      alignas(64) T buffer[F::kImagePlanes * kRow];
      T* to = static_cast<T*>(target.data) + start;
      write_pixels(reads, buffered ? buffer : to, buffered ? kRow : plane);
      const size_t bytes = block_.width * F::kStride * sizeof(T);
      for (int p = 0; p < F::kImagePlanes && buffered; ++p) {
        streamed ? stream(buffer + p * kRow, to + p * plane, bytes)
                 : void(memcpy(to + p * plane, buffer + p * kRow, bytes));
      }
    }
  }

  // Writes the located row in the source's dtype and layout, in whole vectors.
  HWY_INLINE void write_pixels(Ahead& reads, T* to, ptrdiff_t plane) {
    for_each_vector(reads, [&](const uint8_t* pixels, ptrdiff_t y_step, const Offsets& offsets,
                               const Weights<T, K>& weights, int p, ptrdiff_t i) HWY_ATTR {
      T* lanes = to + i * F::kStride + p * plane;
      if constexpr (K == 1) {
        Output::copy(pixels, offsets, lanes, plane);
      } else {
        VF samples[C];
        weights.apply(Source(pixels, y_step, offsets), samples);
        Output::store(samples, Weights<T, K>::kUnit, lanes, plane);
      }
    });
  }

  // Writes it to any target, from its element `start`.
  HWY_NOINLINE void write_floats(Ahead& reads, int64_t first, int64_t start, bool restore) {
    const Floats d;
    const Job& job = tile_.job;
    alignas(64) float floats[F::kGroup][kBlockWidth];
    for_each_vector(reads, [&](const uint8_t* pixels, ptrdiff_t y_step, const Offsets& offsets,
                               const Weights<T, K>& weights, int p, ptrdiff_t i) HWY_ATTR {
      VF samples[C];
      weights.apply(Source(pixels, y_step, offsets), samples);
      for (int c = 0; c < C; ++c) {
        if constexpr (kStepped<T, K>) samples[c] = hn::Mul(samples[c], hn::Set(d, kWeightStep));
        hn::Store(samples[c], d, floats[p + c] + i);
      }
    });
    for (int c = 0; c < F::kGroup; ++c) {
      const Channel& channel = tile_.channels[first + c];
      for (int i = 0; i < block_.pitch && restore; i += kLanes) {
        const VF border = hn::Set(d, channel.border);
        hn::Store(hn::IfThenElse(block_.live(i), hn::Load(d, floats[c] + i), border), d,
                  floats[c] + i);
      }
      emit_plane(job, channel, floats[c], block_.width, start + c * job.target.channel_stride);
    }
  }

  // Calls fn(pixels, y_step, offsets, weights, plane, lane) along the located row.
  template <class Fn>
  HWY_INLINE void for_each_vector(Ahead& reads, const Fn& fn) {
    const uint8_t* pixels = pixels_;
    const ptrdiff_t plane_step = plane_step_;
    const ptrdiff_t y_step = block_.y_step;
    for (ptrdiff_t i = 0, lanes = block_.pitch; i < lanes; i += kLanes) {
      if constexpr (kHeavy) reads.step();
      const Offsets offsets(block_.offsets + i);
      const Weights<T, K> weights(block_, i);
      ONEOP_UNROLL
      for (int p = 0; p < F::kPlanes; ++p)
        fn(pixels + p * plane_step, y_step, offsets, weights, p, i);
    }
  }

  const Tile& tile_;
  Reader<F> reader_;
  Lanes block_;
  const uint8_t* pixels_ = nullptr;  // of the group's first plane
  ptrdiff_t plane_step_ = 0;
};

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
