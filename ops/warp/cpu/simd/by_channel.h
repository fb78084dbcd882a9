// The forward kernel in which a vector holds one channel of neighbouring pixels.
#pragma once

#include "next_block.h"
#include "writer.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

// Reads the source in the format F, with the sampler PerLaneLoads or ShuffledLoads. Each row is
// located, sampled and stored in separate loops, since the processor overlaps the rounds of a short
// loop better than those of a long one.
template <class F, int K, template <class, int> class Sampler>
class ByChannel {
  using T = typename F::Type;
  static constexpr int C = F::kChannels;  // NOLINT(readability-identifier-naming)
  static constexpr bool kHeavy = F::kGroup * sizeof(T) > 4;  // so that memory may be the limit
  using Row = Sampler<F, K>;
  using Vector = typename Row::Vector;
  using Output = Writer<F, K>;
  using Ahead = Prefetcher<F::kImagePlanes>;

 public:
  explicit ByChannel(const Tile& tile)
      : tile_(tile), reader_(tile), block_(tile, tile.job.source, access(reader_)) {}

  void run(int64_t begin, int64_t end) {
    block_.cover(
        [&]() HWY_ATTR {
          const bool cells = block_.place == Place::cells;
          for (int64_t first = begin; first < end; first += F::kGroup) {
            // Nearest does so little in a row that the tests for cells would show.
            if constexpr (K == 1) {
              cells ? run_group(first, std::true_type{}) : run_group(first, std::false_type{});
            } else {
              run_group(first, cells);
            }
          }
        },
        [&](const Rect& blank) HWY_ATTR { emit_border(tile_, blank, begin, end); });
  }

 private:
  // Wide blocks cost less to set up, but larger pixels would then crowd the caches.
  static Access access(const Reader<F>& reader) {
    Access access = Row::access(reader);
    if (F::kGroup * sizeof(T) < 4) access.width = kBlockWidth;
    return access;
  }

  template <class Bool>
  HWY_NOINLINE HWY_FLATTEN void run_group(int64_t first, Bool cells) {
    const Job& job = tile_.job;
    const Images& target = job.target;
    const Rect& rect = block_.rect;
    // Weighing taps that are all the border value may round it.
    bool restore = false;
    for (int c = 0; c < F::kGroup && block_.partial && K > 1 && !kStepped<T, K>; ++c)
      restore = restore || bit_cast<uint32_t>(tile_.channels[first + c].border) != 0;
    const bool alike = Output::suits(job);
    const bool streamed = sizeof(T) == 4 && alike && !cells && streams(job, rect);
    if (cells && block_.partial) emit_border(tile_, rect, first, first + F::kGroup);

    const auto whole = reader_.read(block_, first);
    const NextBlock next(tile_, block_);
    Ahead reads(job.source, next.image, first, cells ? Rect{} : next.source,
                block_.height * (kHeavy ? block_.pitch / kLanes : 1));
    Prefetcher<F::kGroup> writes(target, next.item, first, streamed || cells ? Rect{} : next.target,
                                 block_.height);
    // Locals, since the compiler must assume that any store may change the members.
    const ptrdiff_t y_stride = target.y_stride;
    const int block_width = block_.width;
    int64_t row_start = target.offset(tile_.item, first, rect.y0, rect.x0);
    for (int y = 0; y < block_.height; ++y, row_start += y_stride) {
      if constexpr (!kHeavy) reads.step();
      const Row row(block_, y, restore);
      writes.step();
      const int begin = cells ? block_.cells.begin : 0;
      const int width = cells ? block_.cells.end - begin : block_width;
      if (width == 0) continue;
      const auto planes = cells ? reader_.row(block_) : whole;
      const int64_t start = row_start + begin * target.x_stride;
      const Output output(target, width, streamed);
      // Calls fn(vector, pixels, plane, lane) along the row.
      const auto for_each_vector = [&](const auto& fn) HWY_ATTR {
        for (ptrdiff_t i = 0; i < width; i += kLanes) {
          if constexpr (kHeavy) reads.step();
          const Vector vector(row, begin + i);
          ONEOP_UNROLL
          for (int p = 0; p < F::kPlanes; ++p) fn(vector, planes.first + p * planes.step, p, i);
        }
      };
      if constexpr (K == 1) {
        if (alike) {
          output.copy_row(for_each_vector, start);
          continue;
        }
      }
      for_each_vector([&](const Vector& vector, const uint8_t* from, int p, ptrdiff_t i) HWY_ATTR {
        VF samples[C];
        vector.sample(from, samples);
        for (int c = 0; c < C; ++c) hn::Store(samples[c], Floats{}, samples_[p + c] + i);
      });
      if (restore) restore_border(first, begin, width);
      if (K > 1 && alike) {
        output.store_row(samples_, start);
        continue;
      }
      for (int c = 0; c < F::kGroup; ++c) {
        emit_plane(job, tile_.channels[first + c], samples_[c], width,
                   start + c * target.channel_stride, kUnit<T, K>);
      }
    }
  }

  void restore_border(int64_t first, int begin, int width) {
    const Floats d;
    for (int c = 0; c < F::kGroup; ++c) {
      const VF border = hn::Set(d, tile_.channels[first + c].border);
      for (int i = 0; i < width; i += kLanes) {
        float* lanes = samples_[c] + i;
        hn::Store(hn::IfThenElse(block_.live(begin + i), hn::Load(d, lanes), border), d, lanes);
      }
    }
  }

  const Tile& tile_;
  Reader<F> reader_;
  typename Row::Lanes block_;
  alignas(64) float samples_[F::kGroup][kBlockWidth];  // in units of kUnit
};

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
