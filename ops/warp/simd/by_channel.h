// The forward kernel in which a vector holds one channel of neighbouring pixels.
#pragma once

#include "emit.h"
#include "fetch.h"
#include "next_block.h"
#include "patch.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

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
  static constexpr int kStride = F::kJoined ? 1 : C;  // elements from one target pixel to the next
  static constexpr bool kHeavy = F::kGroup * sizeof(T) > 4;  // so that memory may be the limit
  using Ahead = Lines<F::kGroup / kStride>;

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
    // Whether the target has the source's dtype and form.
    const bool alike = !job.normalize && target.x_stride == kStride &&
                       (kStride == 1 || target.channel_stride == 1);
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
      restore ? block_.template locate<true>(row) : block_.locate(row);
      writes.each_row();
      T* to = alike ? static_cast<T*>(target.data) + start : nullptr;
      if constexpr (K == 1) {
        for (ptrdiff_t i = 0; alike && i < width; i += kLanes) {
          if constexpr (kHeavy) reads.each_vector();
          const Offsets offsets(block_.offsets + i);
          ONEOP_UNROLL
          for (int p = 0; p < F::kPlanes; ++p)
            copy(pixels + p * plane_step, offsets, to + i * kStride + p * plane, plane, width - i);
        }
        if (alike) continue;
      }
      sample(pixels, plane_step, reads);
      if (restore) restore_border(first);
      if (alike) {
        store_row(to, plane, width);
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

  // A loop of its own, since the processor overlaps short loops' rounds better than a long one's.
  HWY_INLINE void store_row(T* to, ptrdiff_t plane, int width) const {
    const auto store_lanes = [&](ptrdiff_t i, int count) HWY_ATTR {
      ONEOP_UNROLL
      for (int p = 0; p < F::kPlanes; ++p) {
        VF values[C];
        for (int c = 0; c < C; ++c) values[c] = hn::Load(Floats{}, samples_[p + c] + i);
        store(values, to + i * kStride + p * plane, plane, count);
      }
    };
    ptrdiff_t i = 0;
    if constexpr (sizeof(T) == 1 && kStride == 1) {
      for (; i + 4 * kLanes <= width; i += 4 * kLanes) {
        for (int c = 0; c < F::kGroup; ++c) store_bytes(samples_[c] + i, to + i + c * plane);
      }
    }
    for (; i + kLanes <= width; i += kLanes) store_lanes(i, kLanes);
    if (i < width) store_lanes(i, width - i);
  }

  static HWY_INLINE void store(const VF (&values)[C], T* to, ptrdiff_t plane, int count) {
    const Floats d;
    if constexpr (sizeof(T) == 1) {
      store_words(pack_pixels<C, K == 4>(values), to, plane, count);
    } else if constexpr (C == 1) {
      store_as(values[0], to, count);
    } else {
      float spare[C * kLanes];
      float* whole = HWY_LIKELY(count >= kLanes) ? to : spare;
      if constexpr (C == 3) hn::StoreInterleaved3(values[0], values[1], values[2], d, whole);
      if constexpr (C == 4)
        hn::StoreInterleaved4(values[0], values[1], values[2], values[3], d, whole);
      if (count < kLanes) memcpy(to, spare, count * kPixel);
    }
  }

  // Nearest needs no arithmetic.
  static HWY_INLINE void copy(const uint8_t* pixels, const Offsets& offsets, T* to, ptrdiff_t plane,
                              int count) {
    if constexpr (kPixel <= 4) {
      store_words(Source(pixels, 0, offsets).first_word(), to, plane, count);
    } else if (HWY_LIKELY(count >= kLanes)) {
      ONEOP_UNROLL
      for (int i = 0; i < kLanes; ++i) {  // a wide store runs into the next pixel
        memcpy(to + i * C, pixels + offsets[i], i + 1 < kLanes ? 16 : kPixel);
      }
    } else {
      ONEOP_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        if (i < count) memcpy(to + i * C, pixels + offsets[i], kPixel);
      }
    }
  }

  // Each word starts with a pixel.
  static HWY_INLINE void store_words(VW words, T* to, ptrdiff_t plane, int count) {
    if constexpr (F::kJoined) {
      const hn::Rebind<uint8_t, Words> d;
      const auto gather =
          hn::Dup128VecFromValues(Bytes{}, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
      words = hn::BitCast(Words{}, hn::TableLookupBytes(hn::BitCast(Bytes{}, words), gather));
      if constexpr (kLanes == 8) {
        static constexpr int32_t kJoin[8] = {0, 4, 1, 5, 2, 6, 3, 7};
        words = hn::TableLookupLanes(words, hn::SetTableIndices(Words{}, kJoin));
      }
      const hn::Half<Bytes> half;
      const auto low = hn::LowerHalf(half, hn::BitCast(Bytes{}, words));
      store_some(hn::LowerHalf(d, low), d, to, count);
      store_some(hn::UpperHalf(d, low), d, to + plane, count);
      store_some(hn::LowerHalf(d, hn::UpperHalf(half, hn::BitCast(Bytes{}, words))), d,
                 to + 2 * plane, count);
    } else if constexpr (C > 1) {
      store_pixels<C>(words, to, count);
    } else if constexpr (kPixel == 4) {
      store_some(words, Words{}, to, count);
    } else {
      const hn::Rebind<hwy::UnsignedFromSize<kPixel>, Words> d;
      store_some(hn::TruncateTo(d, words), d, to, count);
    }
  }

  const Tile& tile_;
  Reader<F> reader_;
  Block<K> block_;
  alignas(64) float samples_[F::kGroup][kBlockWidth];
};

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
