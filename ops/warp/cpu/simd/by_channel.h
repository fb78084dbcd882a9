// The forward kernel in which a vector holds one channel of neighbouring pixels.
#pragma once

#include "next_block.h"
#include "vector_sampler.h"
#include "writer.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

// Reads the source in the format F. Each row is located, sampled and stored in separate loops,
// since the processor overlaps the rounds of a short loop better than those of a long one.
template <class F, int K>
class ByChannel {
  using T = typename F::Type;
  using Sampler = VectorSampler<F, K>;
  // Large pixels need so many cache lines that these are requested with each vector, not each row.
  static constexpr bool kHeavy = F::kGroup * sizeof(T) > 4;

 public:
  explicit ByChannel(const Tile& tile)
      : tile_(tile),
        reader_(tile),
        block_(tile, tile.job.source, reader_.access(Sampler::kSlack)) {}

  // For channels [begin, end).
  void run(int64_t begin, int64_t end) {
    block_.cover([&]() HWY_ATTR {
      for (int64_t first = begin; first < end; first += F::kGroup) run_group(first);
    });
  }

 private:
  // Samples the block in one group of channels.
  HWY_NOINLINE HWY_FLATTEN void run_group(int64_t first) {
    const Job& job = tile_.job;
    const Images& target = job.target;
    const Rect& rect = block_.rect;
    const bool restore = may_round_border(first);
    const bool alike = Writer<F, K>::suits(job);
    const bool streamed = sizeof(T) == 4 && alike && streams(job, rect);

    reader_.read(block_, first);
    const NextBlock next(tile_, rect);
    const bool is_sparse = block_.place == Place::cells;
    Prefetcher<F::kPlanes> reads(job.source, next.image, first, is_sparse ? Rect{} : next.source,
                                 block_.height * (kHeavy ? block_.pitch / kLanes : 1));
    Prefetcher<F::kGroup> writes(target, next.item, first, streamed ? Rect{} : next.target,
                                 block_.height);
    // Locals, since the compiler must assume that any store may change the members.
    const ptrdiff_t y_stride = target.y_stride;
    const ptrdiff_t y_step = block_.y_step;
    const int width = block_.width;
    const Writer<F, K> writer(target, width, streamed);
    int64_t start = target.offset(tile_.item, first, rect.y0, rect.x0);
    for (int y = 0; y < block_.height; ++y, start += y_stride) {
      if constexpr (!kHeavy) reads.step();
      block_.locate(y, restore);
      writes.step();
      const auto planes = reader_.row(block_);
      // Calls fn(sampler, pixels, plane, lane) along the row.
      const auto for_each_vector = [&](const auto& fn) HWY_ATTR {
        for (ptrdiff_t i = 0; i < width; i += kLanes) {
          if constexpr (kHeavy) reads.step();
          const Sampler sampler(block_, i, y_step);
          ONEOP_UNROLL
          for (int p = 0; p < F::kPlanes; ++p) fn(sampler, planes.first + p * planes.step, p, i);
        }
      };
      if constexpr (K == 1) {
        if (alike) {
          writer.copy_row(for_each_vector, start);
          continue;
        }
      }
      for_each_vector([&](const Sampler& sampler, const uint8_t* from, int p, ptrdiff_t i)
                          HWY_ATTR {
                            VF samples[F::kChannels];
                            sampler.sample(from, samples);
                            for (int c = 0; c < F::kChannels; ++c)
                              hn::Store(samples[c], Floats{}, samples_[p + c] + i);
                          });
      if (restore) restore_border(first);
      if (K > 1 && alike) {
        writer.store_row(samples_, start);
        continue;
      }
      for (int c = 0; c < F::kGroup; ++c) {
        emit_plane(job, tile_.channels[first + c], samples_[c], width,
                   start + c * target.channel_stride, kUnit<T, K>);
      }
    }
  }

  // Whether weighing taps that are all the border value may give another value.
  bool may_round_border(int64_t first) const {
    if (!block_.partial || K == 1 || kStepped<T, K>) return false;
    bool any = false;
    for (int c = 0; c < F::kGroup; ++c) {
      any = any || bit_cast<uint32_t>(tile_.channels[first + c].border) != 0;
    }
    return any;
  }

  void restore_border(int64_t first) {
    const Floats d;
    for (int c = 0; c < F::kGroup; ++c) {
      const VF border = hn::Set(d, tile_.channels[first + c].border);
      for (int i = 0; i < block_.width; i += kLanes) {
        float* lanes = samples_[c] + i;
        hn::Store(hn::IfThenElse(block_.live(i), hn::Load(d, lanes), border), d, lanes);
      }
    }
  }

  const Tile& tile_;
  Reader<F> reader_;
  typename Sampler::Block block_;
  alignas(64) float samples_[F::kGroup][kBlockWidth];  // in units of kUnit
};

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
