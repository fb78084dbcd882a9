// The vectorised forward kernel: chooses how a tile's rows are fetched, and runs the stages.
#include "emit.h"
#include "lookahead.h"
#include "stage.h"
#include "window.h"

HWY_BEFORE_NAMESPACE();
namespace oneop::ops::warp::ONEOP_SIMD {
namespace {

template <class T>
const T* plane_of(const Tile& tile, int64_t channel) {
  return static_cast<const T*>(tile.job.source.data) + tile.job.source.offset(tile.image, channel);
}

// Calls fn(span, offset) for each row with live lanes, where `offset` is the target element of the
// first of them. Dead lanes get the border value.
template <int K, class Fn>
HWY_INLINE void for_each_row(const Tile& tile, int slack, const Fn& fn) {
  const Images& source = tile.job.source;
  const Rect& rect = tile.rect;
  Span<K> span(tile, source, 0, source.height, slack);
  Lookahead lookahead(tile, static_cast<int>(rect.y1 - rect.y0));
  const int size = size_of(source.dtype);
  const auto* image = static_cast<const char*>(source.data) + source.offset(tile.image, 0) * size;
  const int planes = source.interleaved() ? 1 : static_cast<int>(min<int64_t>(source.channels, 4));
  for (int64_t y = rect.y0; y < rect.y1; ++y) {
    span.locate(y);
    emit_border(tile, y, rect.x0, span.begin);
    lookahead.step(image, planes, source.channel_stride * size);
    if (span.begin < span.end)
      fn(span, tile.job.target.offset(tile.item, 0, y, rect.x0 + span.begin));
    emit_border(tile, y, rect.x0 + span.end, span.width() - span.end);
  }
}

// A vector holds one channel of kLanes pixels. The source is read C channels at a time.
template <class T, int K, int C>
void by_channel(const Tile& tile) {
  const Job& job = tile.job;
  const Images& target = job.target;
  const bool direct = !job.normalize && (C == 1 ? target.x_stride == 1 : target.interleaved());
  Stage<T, K, C> stage;
  alignas(64) float samples[C][kTileWidth];

  for_each_row<K>(tile, stage.kSlack, [&](const Span<K>& span, int64_t offset) HWY_ATTR {
    const int count = span.end - span.begin;
    for (int64_t first = 0; first < job.source.channels; first += C) {
      T border[C];
      for (int c = 0; c < C; ++c) border[c] = T(tile.channels[first + c].border);
      stage.fill(span, job.source, plane_of<T>(tile, first), border);

      const int64_t start = offset + first * target.channel_stride;
      T* to = direct ? static_cast<T*>(target.data) + start : nullptr;
      const int begin = span.begin;
      for (int i = 0; i < count; i += kLanes) {
        VF wx[K];
        VF wy[K];
        span.weights(begin + i, wx, wy);
        const auto group = stage.group(i / kLanes);
        VF values[C];
        ONEOP_UNROLL
        for (int c = 0; c < C; ++c) {
          values[c] =
              combine(wx, wy, [&](int row, int k) HWY_ATTR { return group.tap(row, k, c); });
        }
        if (to == nullptr) {
          for (int c = 0; c < C; ++c) hn::Store(values[c], Floats{}, samples[c] + i);
        } else if constexpr (C == 1) {
          store_as(values[0], to + i, count - i);
        } else {
          store_pixels<C>(pack_pixels<C, K == 4>(values), to + i * C, count - i);
        }
      }
      for (int c = 0; c < C && !direct; ++c) {
        emit_plane(job, tile.channels[first + c], samples[c], count,
                   start + c * target.channel_stride);
      }
    }
  });
}

// For interleaved floats: a vector D holds channels of one pixel, and taps are loaded in place.
template <int K, class D>
void by_pixel(const Tile& tile, D d) {
  const Images& source = tile.job.source;
  const int channels = static_cast<int>(source.channels);
  constexpr int kWidth = static_cast<int>(hn::MaxLanes(D{}));
  const auto* plane = plane_of<float>(tile, 0);
  alignas(64) float weights[2 * K][kRoom];

  for_each_row<K>(
      tile, channels < kWidth ? 1 : 0, [&](const Span<K>& span, int64_t offset) HWY_ATTR {
        float* row = static_cast<float*>(tile.job.target.data) + offset;
        const auto blend = [&](auto tag, int lane, const auto& tap) HWY_ATTR {
          hn::Vec<decltype(tag)> wx[K];
          hn::Vec<decltype(tag)> wy[K];
          for (int k = 0; k < K; ++k)
            wx[k] = hn::Set(tag, weights[k][lane]), wy[k] = hn::Set(tag, weights[K + k][lane]);
          return combine(wx, wy, tap);
        };
        const int begin = span.begin;
        const int end = span.end;
        for (int lane = begin; lane < end && K > 1; lane += kLanes) {
          VF wx[K];
          VF wy[K];
          span.weights(lane, wx, wy);
          for (int k = 0; k < K; ++k)
            hn::StoreU(wx[k], Floats{}, weights[k] + lane),
                hn::StoreU(wy[k], Floats{}, weights[K + k] + lane);
        }
        if (span.any_inner) {
          const auto* anchor = reinterpret_cast<const char*>(plane + span.anchor);
          const ptrdiff_t y_step = span.y_step();
          const auto sample = [&](int lane, int step, int c) HWY_ATTR {
            const char* first = anchor + span.offset[lane];
            return blend(d, lane, [&](int r, int k) HWY_ATTR {
              return hn::LoadU(d,
                               reinterpret_cast<const float*>(first + r * y_step) + k * step + c);
            });
          };
          float* HWY_RESTRICT to = row;
          if (channels ==
              3) {  // each store runs into the next pixel, so the last must be cut short
            for (int lane = begin; lane < end - 1; ++lane, to += 3)
              hn::StoreU(sample(lane, 3, 0), d, to);
            hn::StoreN(sample(end - 1, 3, 0), d, to, 3);
          } else {
            for (int lane = begin; lane < end; ++lane, to += channels) {
              for (int next = 0; next < channels; next += kWidth) {
                const int c = min(next, channels - kWidth);
                hn::StoreU(sample(lane, channels, c), d, to + c);
              }
            }
          }
        }
        const hn::CappedTag<float, 1> one;
        for (int i = 0; i < span.edge_count; ++i) {
          const auto& edge = span.edges[i];
          for (int c = 0; c < channels; ++c) {
            row[(edge.lane - begin) * channels + c] =
                hn::GetLane(blend(one, edge.lane, [&](int r, int k) HWY_ATTR {
                  return hn::Set(one, edge.taps.inside(r, k)
                                          ? plane[edge.taps.offset(source, r, k) + c]
                                          : tile.channels[c].border);
                }));
          }
        }
      });
}

// Nearest needs no arithmetic: copies C interleaved channels at a time.
template <class T, int C>
void by_copy(const Tile& tile) {
  constexpr int kPixel = C * sizeof(T);
  constexpr int kMove = C == 3 ? 4 * sizeof(T) : kPixel;
  const Job& job = tile.job;
  for_each_row<1>(tile, kMove > kPixel ? 1 : 0, [&](const Span<1>& span, int64_t offset) HWY_ATTR {
    const int count = span.end - span.begin;
    const int32_t* offsets = span.offset + span.begin;
    for (int64_t first = 0; first < job.source.channels; first += C) {
      const T* plane = plane_of<T>(tile, first);
      T* to = static_cast<T*>(job.target.data) + offset + first * job.target.channel_stride;
      if (span.any_inner) {
        const auto* anchor = reinterpret_cast<const char*>(plane + span.anchor);
        int i = 0;
        for (T* next = to; i + 8 < count; i += 8, next += 8 * C) {
          ONEOP_UNROLL
          for (int k = 0; k < 8; ++k) {
            memcpy(next + k * C, anchor + offsets[i + k], kMove);
            keep_scalar();
          }
        }
        for (; i < count; ++i) memcpy(to + i * C, anchor + offsets[i], kPixel);
      }
      for (int i = 0; i < span.edge_count; ++i) {
        const auto& [lane, taps] = span.edges[i];
        for (int c = 0; c < C; ++c) {
          to[(lane - span.begin) * C + c] = taps.inside(0, 0)
                                                ? plane[taps.offset(job.source, 0, 0) + c]
                                                : T(tile.channels[first + c].border);
        }
      }
    }
  });
}

template <class T, int K>
void choose(const Tile& tile) {
  const Job& job = tile.job;
  if (!Span<K>(tile, job.source, 0, job.source.height, 0).any_live) {
    for (int64_t y = tile.rect.y0; y < tile.rect.y1; ++y)
      emit_border(tile, y, tile.rect.x0, tile.rect.x1 - tile.rect.x0);
    return;
  }
  // How many channels lie together in the source, and in the target too.
  const int64_t together = job.source.interleaved() ? job.source.channels : 1;
  const int64_t both = !job.normalize && job.target.interleaved() ? together : 1;
  constexpr bool kBytes = std::is_same_v<T, uint8_t>;
  constexpr bool kFloats = std::is_same_v<T, float>;

  if constexpr (K == 1) {
    if (!job.normalize && job.target.x_stride == 1) return by_copy<T, 1>(tile);
    if constexpr (kBytes || kFloats) {
      if (both == 3) return by_copy<T, 3>(tile);
      if (both == 4) return by_copy<T, 4>(tile);
    }
  }
#ifdef ONEOP_WARP_WINDOWS
  if constexpr (K > 1) {
    if (job.source.x_stride == 1 && by_window<T, K, 1>(tile)) return;
    if constexpr (kBytes) {
      if (together == 3 && by_window<T, K, 3>(tile)) return;
      if (together == 4 && by_window<T, K, 4>(tile)) return;
    }
  }
#endif
  if constexpr (kBytes) {
    if (together == 3) return by_channel<T, K, 3>(tile);
    if (together == 4) return by_channel<T, K, 4>(tile);
  }
  if constexpr (kFloats) {
    if (both >= kLanes) return by_pixel<K>(tile, Floats{});
    if (both >= 3) return by_pixel<K>(tile, hn::Full128<float>{});
  }
  by_channel<T, K, 1>(tile);
}

}  // namespace

bool forward(const Tile& tile) {
  return fits(tile, tile.job.source) &&
         dispatch<Vectorizable>(tile.job, [&](auto zero, auto taps) HWY_ATTR {
           choose<decltype(zero), decltype(taps)::value>(tile);
         });
}

}  // namespace oneop::ops::warp::ONEOP_SIMD
HWY_AFTER_NAMESPACE();
