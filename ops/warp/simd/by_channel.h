// The forward kernel in which a vector holds one channel of neighbouring pixels.
#pragma once

#include "next_block.h"
#include "writer.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

// Reads the source in the form F. Each row is located, sampled and stored in separate loops, since
// the processor overlaps the rounds of a short loop better than those of a long one.
template <class F, int K>
class ByChannel {
  using T = typename F::Type;
  static constexpr int C = F::kChannels;  // NOLINT(readability-identifier-naming)
  static constexpr int kPixel = F::kPixel;
  // SSE2 has no byte shuffle to pair taps with.
  static constexpr bool kPaired = kStepped<T, K> && HWY_TARGET != HWY_SSE2;
  using Source = Runs<K, kPixel, kPaired>;

 public:
  explicit ByChannel(const Tile& tile)
      : tile_(tile), reader_(tile), block_(tile, tile.job.source, reader_.access(Source::kSlack)) {}

  void run(int64_t begin, int64_t end) {
    block_.cover([&]() HWY_ATTR {
      if (block_.place == Place::nowhere) return emit_border(tile_, block_.rect, begin, end);
      for (int64_t first = begin; first < end; first += F::kGroup) run_group(first);
    });
  }

 private:
  static constexpr bool kHeavy = F::kGroup * sizeof(T) > 4;  // so that memory may be the limit
  using Ahead = Lines<F::kImagePlanes>;

  class Weights {
   public:
    HWY_INLINE Weights(const Block<K>& block, ptrdiff_t lane) {
      if constexpr (K > 1) {
        const Floats d;
        weigh_lanes(hn::Load(d, block.fy + lane), down_);
        if constexpr (kPaired) {
          pair_ = weigh_in_steps(hn::Load(d, block.fx + lane));
          for (VF& weight : down_) weight = hn::Mul(weight, hn::Set(d, kStep));
        } else {
          weigh_across<T>(hn::Load(d, block.fx + lane), across_);
        }
      }
    }

    HWY_INLINE VF apply(const Source& runs, int channel) const {
      if constexpr (kPaired) {
        return combine(down_, [&](int row) HWY_ATTR {
          return hn::ConvertTo(Floats{},
                               hn::WidenMulPairwiseAdd(Ints{}, runs.pair(row, channel), pair_));
        });
      } else {
        return combine(across_, down_, [&](int row, int k) HWY_ATTR {
          return runs.template tap<T>(row, k, channel);
        });
      }
    }

   private:
    VF across_[K], down_[K];
    hn::Vec<hn::Repartition<int16_t, Ints>> pair_;
  };

  HWY_NOINLINE void run_group(int64_t first) {
    const Job& job = tile_.job;
    const Images& target = job.target;
    const bool alike = Writer<F, K>::suits(job);
    // Weighing taps that are all the border value may round it.
    bool restore = false;
    for (int c = 0; c < F::kGroup && block_.partial && K > 1; ++c)
      restore = restore || bit_cast<uint32_t>(tile_.channels[first + c].border) != 0;

    // Locals, since the compiler must assume that any store may change the members.
    const ptrdiff_t plane = target.channel_stride;
    const ptrdiff_t y_stride = target.y_stride;
    const int width = block_.width;
    const uint8_t* pixels = reader_.read(block_, first);
    const ptrdiff_t plane_step = reader_.plane_step(block_.place);
    const NextBlock next(tile_, block_.rect);
    Ahead reads(job.source, next.image, first, next.source, block_.height,
                kHeavy ? block_.height * block_.pitch / kLanes : 0);
    Ahead writes(target, next.item, first, next.target, block_.height);
    int64_t start = target.offset(tile_.item, first, block_.rect.y0, block_.rect.x0);
    for (int row = 0; row < block_.height; ++row, start += y_stride) {
      reads.each_row();
      block_.locate(row, restore);
      writes.each_row();
      T* to = alike ? static_cast<T*>(target.data) + start : nullptr;
      if constexpr (K == 1) {
        for (ptrdiff_t i = 0; alike && i < width; i += kLanes) {
          if constexpr (kHeavy) reads.each_vector();
          const Offsets offsets(block_.offsets + i);
          ONEOP_UNROLL
          for (int p = 0; p < F::kPlanes; ++p)
            Writer<F, K>::copy(pixels + p * plane_step, offsets, to + i * F::kStride + p * plane,
                               plane, width - i);
        }
        if (alike) continue;
      }
      sample(pixels, plane_step, reads);
      if (restore) restore_border(first);
      if (alike) {
        Writer<F, K>::store_row(samples_, to, plane, width);
        continue;
      }
      for (int c = 0; c < F::kGroup; ++c)
        emit_plane(job, tile_.channels[first + c], samples_[c], width, start + c * plane);
    }
  }

  HWY_INLINE void sample(const uint8_t* pixels, ptrdiff_t plane_step, Ahead& reads) {
    const ptrdiff_t y_step = block_.y_step;
    for (ptrdiff_t i = 0, lanes = block_.pitch; i < lanes; i += kLanes) {
      const Offsets offsets(block_.offsets + i);
      const Weights weights(block_, i);
      if constexpr (kHeavy) reads.each_vector();
      ONEOP_UNROLL
      for (int p = 0; p < F::kPlanes; ++p) {
        const Source runs(pixels + p * plane_step, y_step, offsets);
        ONEOP_UNROLL
        for (int c = 0; c < C; ++c)
          hn::Store(weights.apply(runs, c), Floats{}, samples_[p + c] + i);
      }
    }
  }

  void restore_border(int64_t first) {
    const Floats d;
    for (int c = 0; c < F::kGroup; ++c) {
      const VF border = hn::Set(d, tile_.channels[first + c].border);
      for (int i = 0; i < block_.pitch; i += kLanes) {
        float* lanes = samples_[c] + i;
        hn::Store(hn::IfThenElse(block_.live(i), hn::Load(d, lanes), border), d, lanes);
      }
    }
  }

  const Tile& tile_;
  Reader<F> reader_;
  Block<K> block_;
  alignas(64) float samples_[F::kGroup][kBlockWidth];
};

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
