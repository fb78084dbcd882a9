// The forward kernel for 16-lane vectors, wherever the warp does not shrink the image much.
//
// A vector holds a block of 4 by 4 output pixels. At any angle, all their taps lie in one window of
// 8 by 8 source pixels. The window's even rows fill one pair of vectors and its odd rows another,
// so each tap of all 16 pixels is a single permutation. The bits are those of the other paths.
#pragma once

#include "emit.h"
#include "fixed_point.h"
#include "lookahead.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {

constexpr int kBlock = kWindowBlock;
constexpr int kRoom = kTileWidth + 2 * kLanes;  // in a row of a shelf
constexpr int kBlocksAcross = kTileWidth / kBlock;

// The windows of all the blocks of a tile. A "shelf" is one row of blocks.
struct Windows {
  // The first pixel of each, from the frame's origin.
  alignas(64) float x[kBandHeight / kBlock][kBlocksAcross];
  alignas(64) float y[kBandHeight / kBlock][kBlocksAcross];

  template <int K>
  void place(const Tile& tile) {
    const Floats d;
    const Frame& frame = tile.frame;
    const Rect& rect = tile.rect;
    const VF margin = hn::Set(d, 0x1p-9F);  // more than any position's rounding error
    for (int shelf = 0; rect.y0 + shelf * kBlock < rect.y1; ++shelf) {
      const int64_t top = rect.y0 + shelf * kBlock;
      const RowPositions lines[2] = {RowPositions(frame, top),
                                     RowPositions(frame, top + kBlock - 1)};
      const auto blocks = static_cast<int>(ceil_div(rect.x1 - rect.x0, kBlock));
      for (int block = 0; block < blocks; block += kLanes) {
        const VF left = hn::MulAdd(hn::Iota(d, block), hn::Set(d, kBlock),
                                   hn::Set(d, static_cast<float>(rect.x0 - frame.centre_x)));
        VF u[4];
        VF v[4];
        for (int corner = 0; corner < 4; ++corner) {
          const VF dx = hn::Add(left, hn::Set(d, corner % 2 == 0 ? 0 : kBlock - 1));
          const Position at = lines[corner / 2].at(dx, frame.affine);
          u[corner] = at.x();
          v[corner] = at.y();
        }
        for (const VF* at : {u, v}) {
          const VF low =
              hn::Floor(hn::Sub(hn::Min(hn::Min(at[0], at[1]), hn::Min(at[2], at[3])), margin));
          hn::Store(hn::Sub(low, hn::Set(d, kLead<K>)), d, (at == u ? x : y)[shelf] + block);
        }
      }
    }
  }
};

// One window in registers, a word for each pixel: a float, or C interleaved bytes.
template <class T, int C>
class Window {
 public:
  static constexpr int kPixel = C * sizeof(T);
  static constexpr int kRowBytes = C == 3 ? 32 : kWindow * kPixel;  // that a load touches
  static constexpr int kColumns = (kRowBytes + kPixel - 1) / kPixel;

  HWY_INLINE Window(const uint8_t* first, ptrdiff_t y_step) {
    ONEOP_UNROLL
    for (int i = 0; i < 4; ++i) {
      const uint8_t* row = first + (i / 2 + i % 2 * 4) * y_step;
      tables_[i / 2][i % 2] = load(row, row + 2 * y_step);
    }
  }

  // `index` counts 8 for each row of that parity, and 1 for each column.
  HWY_INLINE VW tap(int parity, VI index) const {
    return hn::TwoTablesLookupLanes(Words{}, tables_[parity][0], tables_[parity][1],
                                    hn::IndicesFromVec(Words{}, index));
  }

 private:
  static HWY_INLINE VW load(const uint8_t* upper, const uint8_t* lower) {
    const Words d;
    const hn::FixedTag<uint8_t, kRowBytes> half;
    const auto bytes =
        hn::Combine(hn::Twice<decltype(half)>{}, hn::LoadU(half, lower), hn::LoadU(half, upper));
    if constexpr (kPixel == 4) {
      return hn::BitCast(d, bytes);
    } else if constexpr (C == 3) {
      static constexpr int32_t kSpread[16] = {0, 1, 2, 0, 3, 4, 5, 0, 8, 9, 10, 0, 11, 12, 13, 0};
      const hn::Repartition<uint8_t, Words> all;
      const VW spread =
          hn::TableLookupLanes(hn::BitCast(d, bytes), hn::SetTableIndices(d, kSpread));
      const auto widen =
          hn::Dup128VecFromValues(all, 0, 1, 2, 0, 3, 4, 5, 0, 6, 7, 8, 0, 9, 10, 11, 0);
      return hn::BitCast(d, hn::TableLookupBytes(hn::BitCast(all, spread), widen));
    } else {
      const VW words = hn::PromoteTo(
          d, hn::BitCast(hn::Rebind<hwy::UnsignedFromSize<sizeof(T)>, Words>{}, bytes));
      return hn::BitCast(d, std::is_unsigned_v<T>
                                ? hn::ConvertTo(Floats{}, hn::BitCast(Ints{}, words))
                                : element<T>(words, 0));
    }
  }

  VW tables_[2][2];
};

// Copies a window that crosses the image's edge into `patch`, with the border value beyond it.
template <class T, int C>
HWY_INLINE void copy_window(const Images& source, const T* plane, const T (&border)[32 / sizeof(T)],
                            int64_t x, int64_t y, T (&patch)[kWindow][32 / sizeof(T)]) {
  using Bits = hwy::UnsignedFromSize<sizeof(T)>;
  const hn::Full256<Bits> d;
  const auto outside = hn::LoadU(d, reinterpret_cast<const Bits*>(border));
  const auto first = [&](int64_t pixels) HWY_ATTR {
    return hn::FirstN(d, static_cast<size_t>(clamp<int64_t>(pixels, 0, kWindow) * C));
  };
  const auto inside = hn::AndNot(first(-x), first(source.width - x));
  for (int row = 0; row < kWindow; ++row) {
    // A masked load does not touch the lanes that are off.
    const auto* from = reinterpret_cast<const Bits*>(plane + (y + row) * source.y_stride + x * C);
    const bool any = y + row >= 0 && y + row < source.height;
    hn::Store(any ? hn::MaskedLoadOr(outside, inside, d, from) : outside, d,
              reinterpret_cast<Bits*>(patch[row]));
  }
}

// Writes a block into the four rows of a shelf.
HWY_INLINE void store_block(VF block, float (*rows)[kRoom], int column) {
  const hn::Full128<float> d;
  hn::Store(hn::ExtractBlock<0>(block), d, rows[0] + column);
  hn::Store(hn::ExtractBlock<1>(block), d, rows[1] + column);
  hn::Store(hn::ExtractBlock<2>(block), d, rows[2] + column);
  hn::Store(hn::ExtractBlock<3>(block), d, rows[3] + column);
}

// Samples the source's channels from `first`: P planes, or C interleaved bytes.
template <class T, int K, int C, int P>
class BlockSampler {
 public:
  BlockSampler(const Tile& tile, int64_t first)
      : tile_(tile),
        first_(first),
        snap_steps_(FixedPointPosition::snap_for(tile)),
        packed_(C > 1 && !tile.job.normalize && tile.job.target.interleaved()),
        live_(Box::live<K>(tile.frame, tile.job.source)),
        lookahead_(tile, static_cast<int>(ceil_div(tile.rect.y1 - tile.rect.y0, kBlock) *
                                          ceil_div(tile.rect.x1 - tile.rect.x0, kLanes))) {
    for (int p = 0; p < P; ++p) {
      for (size_t i = 0; i < 32 / sizeof(T); ++i)
        border_row_[p][i] = T(tile.channels[first + p + i % C].border);
    }
    for (int c = 0; c < P * C; ++c) border_[c] = tile.channels[first + c].border;
  }

  void run(const Windows& windows) {
    const Images& target = tile_.job.target;
    const Rect& rect = tile_.rect;
    const auto width = static_cast<int>(rect.x1 - rect.x0);
    for (int shelf = 0; rect.y0 + shelf * kBlock < rect.y1; ++shelf) {
      const int64_t top = rect.y0 + shelf * kBlock;
      sample(shelf, windows.x[shelf], windows.y[shelf]);
      for (int row = 0; row < min<int64_t>(kBlock, rect.y1 - top); ++row) {
        const int64_t offset = target.offset(tile_.item, first_, top + row, rect.x0);
        if constexpr (C > 1) {
          auto* to = static_cast<uint8_t*>(target.data) + offset;
          for (int i = 0; i < width && packed_; i += kLanes) {
            store_pixels<C>(hn::BitCast(Words{}, hn::Load(Floats{}, shelf_[0][row] + i)),
                            to + i * C, width - i);
          }
        }
        for (int c = 0; c < P * C && !packed_; ++c) {
          emit_plane(tile_.job, tile_.channels[first_ + c], shelf_[c][row], width,
                     offset + c * target.channel_stride);
        }
      }
    }
  }

 private:
  using Source = Window<T, C>;

  // Adding this to a whole number leaves its first tap in the lowest bits of the float.
  static constexpr float kToIndex = 0x1.8p23F - kLead<K>;

  // What the planes of one block share. Rows count even ones first in each pair.
  struct Lookup {
    VI index[2];
    VF wx[K], wy[K];
    VS pairs[2];  // in place of those, if kStepped
    VF x, y;      // the pixel at or before each position

    // `across` and `down` are kToIndex less the window's first column and row.
    HWY_INLINE Lookup(const Position& at, VF snap, int snap_steps, float across, float down) {
      const Floats d;
      const Ints di;
      VF rows[K];
      if constexpr (kStepped<T, K>) {
        const FixedPointPosition steps(at, snap_steps);
        x = steps.column();
        y = steps.row();
        steps.weigh(pairs);
      } else {
        x = pixel_before(at.x(), snap);
        y = pixel_before(at.y(), snap);
        weigh_lanes(fraction(at.x(), x), wx);
        weigh_lanes(fraction(at.y(), y), rows);
      }
      const VI column = hn::BitCast(di, hn::Add(x, hn::Set(d, across)));
      const VI row = hn::BitCast(di, hn::Add(y, hn::Set(d, down)));
      const auto odd = hn::TestBit(row, splat<1>());
      index[1] = hn::BitwiseIfThenElse(splat<24>(), hn::ShiftLeft<2>(row), column);
      index[0] = hn::MaskedAddOr(index[1], odd, index[1], splat<kWindow>());
      if constexpr (kStepped<T, K>) {
        exchange(odd, pairs);
      } else {
        for (int k = 0; k < K; ++k)
          wy[k] = hn::IfThenElse(hn::RebindMask(d, odd), rows[k ^ 1], rows[k]);
      }
    }

    template <class Tap>
    HWY_INLINE VF sample(const Tap& tap) const {
      if constexpr (kStepped<T, K>) {
        return hn::Mul(combine_steps(pairs, tap), hn::Set(Floats{}, kUnit<T, K>));
      } else {
        return combine(wx, wy, tap);
      }
    }
  };

  template <class Finish>
  HWY_INLINE void blend(const Source& window, const Lookup& lookup, int plane, int column,
                        bool packed, const Finish& finish) {
    VW taps[K][K];
    ONEOP_UNROLL
    for (int i = 0; i < K * K; ++i) {
      const int row = i / K;
      taps[row][i % K] = window.tap(
          row % 2, hn::Add(lookup.index[row % 2], hn::Set(Ints{}, row / 2 * kWindow + i % K)));
    }
    VF values[C];
    ONEOP_UNROLL
    for (int c = 0; c < C; ++c) {
      const auto tap = [&](int row, int k) HWY_ATTR {
        return C == 1 ? hn::BitCast(Floats{}, taps[row][k]) : element<uint8_t>(taps[row][k], c);
      };
      values[c] = finish(lookup.sample(tap), plane + c);
    }
    put(values, plane, column, packed);
  }

  HWY_INLINE void put(const VF (&values)[C], int plane, int column, bool packed) {
    if (C > 1 && packed)
      return store_block(hn::BitCast(Floats{}, pack_pixels<C, K == 4>(values)), shelf_[0], column);
    for (int c = 0; c < C; ++c) store_block(values[c], shelf_[plane + c], column);
  }

  HWY_NOINLINE void sample(int shelf, const float* lefts, const float* tops) {
    const Floats d;
    const Job& job = tile_.job;
    const Frame& frame = tile_.frame;
    const VI lane = hn::Iota(Ints{}, 0);
    const int64_t first_row = tile_.rect.y0 + shelf * kBlock;
    const RowPositions line(frame,
                            hn::Add(hn::ConvertTo(d, hn::ShiftRight<2>(lane)),
                                    hn::Set(d, static_cast<float>(first_row - frame.centre_y))));
    VF dx = hn::Add(hn::ConvertTo(d, hn::And(lane, hn::Set(Ints{}, 3))),
                    hn::Set(d, static_cast<float>(tile_.rect.x0 - frame.centre_x)));

    // Locals, since the compiler must assume that any store may change the job.
    const Images source = job.source;
    const auto* origin = reinterpret_cast<const uint8_t*>(static_cast<const T*>(source.data) +
                                                          source.offset(tile_.image, first_));
    const ptrdiff_t y_step = source.y_stride * sizeof(T);
    const ptrdiff_t plane_step = source.channel_stride * sizeof(T);
    const bool packed = packed_;
    const bool affine = frame.affine;
    const VF snap = hn::Set(d, frame.snap);
    const int snap_steps = snap_steps_;
    const auto blocks = static_cast<int>(ceil_div(tile_.rect.x1 - tile_.rect.x0, kBlock));

    // Where each window starts, and a bit for each one that lies wholly inside, or touches at all.
    alignas(64) int32_t offsets[kBlocksAcross];
    alignas(64) float across[kBlocksAcross];
    alignas(64) float down[kBlocksAcross];
    uint64_t inside = 0;
    uint64_t touching = 0;
    const Box inner = Box::from(frame.origin_x, frame.origin_y, 0, source.width - Source::kColumns,
                                source.height - kWindow);
    const Box near =
        Box::from(frame.origin_x, frame.origin_y, 1 - kWindow, source.width - 1, source.height - 1);
    for (int block = 0; block < blocks; block += kLanes) {
      const Ints di;
      const VI x = hn::ConvertInRangeTo(di, hn::Load(d, lefts + block));
      const VI y = hn::ConvertInRangeTo(di, hn::Load(d, tops + block));
      hn::Store(hn::Sub(hn::Set(d, kToIndex), hn::Load(d, lefts + block)), d, across + block);
      hn::Store(hn::Sub(hn::Set(d, kToIndex), hn::Load(d, tops + block)), d, down + block);
      inside |= hn::BitsFromMask(di, inner.holds(x, y)) << block;
      touching |= hn::BitsFromMask(di, near.holds(x, y)) << block;
      hn::Store(hn::Add(hn::Mul(y, hn::Set(di, static_cast<int>(y_step))),
                        hn::Mul(x, hn::Set(di, Source::kPixel))),
                di, offsets + block);
    }
    if (blocks < 64) inside &= (uint64_t{1} << blocks) - 1;
    const ptrdiff_t to_frame = frame.origin_y * y_step + frame.origin_x * Source::kPixel;
    const Images& target = job.target;
    const int size = size_of(target.dtype);
    const auto* rows = static_cast<const char*>(target.data) +
                       target.offset(tile_.item, first_, first_row, tile_.rect.x0) * size;
    const ptrdiff_t target_row = target.y_stride * size;
    const ptrdiff_t target_plane = target.channel_stride * size;
    const ptrdiff_t target_block = target.x_stride * size * kBlock;

    const auto advance = [&](Position& at) HWY_ATTR {
      at = line.at(dx, affine);
      dx = hn::Add(dx, hn::Set(d, kBlock));
    };
    // Four blocks at a time, whose positions are ready one round early so that none waits for them.
    Position at[kBlock];
    for (Position& position : at) advance(position);
    for (int group = 0; group < blocks; group += kBlock) {
      lookahead_.step(origin, P, plane_step);
      if (group * target_block % 64 < kBlock * target_block) {
        for (int p = 0; p < (packed ? 1 : P * C); ++p) {
          for (int row = 0; row < kBlock; ++row)
            prefetch(rows, group * target_block + p * target_plane + row * target_row);
        }
      }
      if (HWY_LIKELY((inside >> group & 15U) == 15U)) {
        ONEOP_UNROLL
        for (int i = 0; i < kBlock; ++i) {
          const int block = group + i;
          const Lookup lookup(at[i], snap, snap_steps, across[block], down[block]);
          advance(at[i]);
          const uint8_t* first = origin + (to_frame + offsets[block]);
          ONEOP_UNROLL
          for (int p = 0; p < P; ++p) {
            blend(Source(first + p * plane_step, y_step), lookup, p, block * kBlock, packed,
                  [](VF value, int /*channel*/) HWY_ATTR { return value; });
          }
        }
        continue;
      }
      ONEOP_UNROLL
      for (int i = 0; i < kBlock; ++i) {
        const int block = group + i;
        if (block < blocks && (touching >> block & 1U) != 0) {
          sample_edge(at[i], lefts[block], tops[block], block * kBlock,
                      (inside >> block & 1U) != 0);
        } else {
          put_border(block * kBlock);
        }
        advance(at[i]);
      }
    }
  }

  HWY_INLINE void put_border(int column) {
    for (int p = 0; p < P; ++p) {
      VF values[C];
      for (int c = 0; c < C; ++c) values[c] = hn::Set(Floats{}, border_[p + c]);
      put(values, p, column, packed_);
    }
  }

  // For a block in a group that meets the image's edge.
  HWY_NOINLINE void sample_edge(Position at, float left, float top, int column, bool inside) {
    const Images& source = tile_.job.source;
    const Frame& frame = tile_.frame;
    const Lookup lookup(at, hn::Set(Floats{}, frame.snap), snap_steps_, kToIndex - left,
                        kToIndex - top);
    const int64_t x = frame.origin_x + static_cast<int>(left);
    const int64_t y = frame.origin_y + static_cast<int>(top);
    // A pixel with no tap inside is exactly the border value.
    auto live = hn::FirstN(Floats{}, kLanes);
    if (!inside) {
      live = hn::RebindMask(Floats{}, live_.holds(hn::ConvertInRangeTo(Ints{}, lookup.x),
                                                  hn::ConvertInRangeTo(Ints{}, lookup.y)));
    }
    for (int p = 0; p < P; ++p) {
      const T* plane = static_cast<const T*>(source.data) + source.offset(tile_.image, first_ + p);
      alignas(64) T patch[kWindow][32 / sizeof(T)];
      if (!inside) copy_window<T, C>(source, plane, border_row_[p], x, y, patch);
      const T* first = inside ? plane + source.offset(0, 0, y, x) : patch[0];
      blend(Source(reinterpret_cast<const uint8_t*>(first),
                   inside ? source.y_stride * sizeof(T) : 32),
            lookup, p, column, packed_, [&](VF value, int channel) HWY_ATTR {
              return hn::IfThenElse(live, value, hn::Set(Floats{}, border_[channel]));
            });
    }
  }

  const Tile& tile_;
  int64_t first_;
  int snap_steps_;
  bool packed_;  // the shelf holds finished pixels of C bytes, not samples
  Box live_;     // the pixels at or before positions that have a tap inside
  Lookahead lookahead_;
  float border_[P * C];
  T border_row_[P][32 / sizeof(T)];
  alignas(64) float shelf_[P * C][kBlock][kRoom];  // padded, so that rows use different cache sets
};

// The source's rows must be runs of C interleaved channels.
template <class T, int K, int C>
void sample_windows(const Tile& tile) {
  Windows windows;
  windows.place<K>(tile);
  const int64_t channels = tile.job.source.channels;
  int64_t first = 0;
  if constexpr (C == 1 && (sizeof(T) != 2)) {  // three planes share the work of their positions
    for (; first + 3 <= channels; first += 3) BlockSampler<T, K, C, 3>(tile, first).run(windows);
  }
  for (; first < channels; first += C) BlockSampler<T, K, C, 1>(tile, first).run(windows);
}

// For a tile that suits_windows().
template <class T, int K>
void by_window(const Tile& tile) {
  if constexpr (sizeof(T) == 1) {
    if (tile.job.source.x_stride == 3) return sample_windows<T, K, 3>(tile);
    if (tile.job.source.x_stride == 4) return sample_windows<T, K, 4>(tile);
  }
  sample_windows<T, K, 1>(tile);
}

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
