// How the warp's GPU kernels divide the output. A block takes a few square tiles. One thread for
// each sets up its frame, all at once; then the whole block goes through them in turn.
//
// A tile is *framed* if its pixels can be found in floats and 32-bit integers. The others, and all
// tiles of doubles, take the exact sampler, which is kept out of line.
#pragma once

#include <oneop/cuda.h>

#include "../common/sampler.h"

namespace oneop::ops::warp::gpu {

using cuda::Block;
using cuda::kThreads;

constexpr int kTile = cuda::kLanes;  // a tile's side, so that a warp of threads writes one row
constexpr int kMostTiles = 8;        // in a block
#ifdef ONEOP_EMULATE_CUDA
constexpr int kFewestBlocks = cuda::simulator::kBlocks;
#else
constexpr int kFewestBlocks = 512;  // that keep a large GPU busy
#endif

// Per-channel values travel as kernel arguments, since nothing may be copied to the device. So a
// call with more distinct channels than this takes several launches.
struct ChannelGroup {
  static constexpr int kCapacity = 64;

  int64_t first, last;
  int mask;  // 0 if one entry serves all the channels
  Channel entries[kCapacity];

  ONEOP_FN const Channel& operator[](int64_t channel) const {
    return entries[static_cast<int>(channel) & mask];
  }
};

template <class Fn>
void for_each_group(const Job& job, const Channels& channels, const Fn& fn) {
  constexpr int kCapacity = ChannelGroup::kCapacity;
  const int64_t count = job.source.channels;
  const int64_t step = channels.uniform() ? count : kCapacity;
  for (int64_t first = 0; first < count; first += step) {
    ChannelGroup group{first, min(first + step, count), channels.uniform() ? 0 : kCapacity - 1, {}};
    for (int64_t i = 0; i < min<int64_t>(group.last - first, kCapacity); ++i) {
      group.entries[i] = channels[first + i];
    }
    fn(group);
  }
}

// Whether coordinates, even when reflected, and offsets within an image all fit in 32 bits.
inline bool fits_32_bits(const Images& images) {
  return max(images.height, images.width) < 1 << 29 &&
         abs(images.channel_stride) * images.channels + abs(images.y_stride) * images.height +
                 abs(images.x_stride) * images.width <
             INT32_MAX;
}

struct Tile {
  int64_t item, image;
  Rect rect;
  int width, height;
  Homography homography;
  Frame frame;
  bool framed;
  // The rest is for a framed tile.
  void* source;            // its image, in Tiling::source
  void* target;            // its own first pixel
  int origin_x, origin_y;  // small numbers that fold as the frame's origin does
};

// The tiles of one call, and the number that each block takes.
struct Tiling {
  using Tiles = Tile[kMostTiles];

  int64_t across, in_item, count;
  int in_block;
  bool frames;  // whether any tile may be framed
  char* source;
  int64_t image_bytes;
  int target_element;  // in bytes

  // The taps lie in `images`: the job's source, or its gradient.
  Tiling(const Job& job, const Images& images)
      : across(ceil_div(job.target.width, kTile)),
        in_item(job.target.channels == 0 ? 0 : across * ceil_div(job.target.height, kTile)),
        count(job.target.count * in_item),
        // More tiles in a block share the wait for their frames.
        in_block(static_cast<int>(clamp<int64_t>(count / kFewestBlocks, 1, kMostTiles))),
        frames(fits_32_bits(images) && fits_32_bits(job.target) && images.dtype != DType::float64),
        source(static_cast<char*>(images.data)),
        image_bytes(images.image_stride * size_of(images.dtype)),
        target_element(size_of(job.target.dtype)) {}

  int64_t blocks() const { return ceil_div(count, in_block); }

  // Sets up a block's tiles, and returns how many it has.
  ONEOP_FN int prepare(const Block& block, const Job& job, Tiles& tiles) const {
    const int64_t first = block.index * in_block;
    const auto own = static_cast<int>(min<int64_t>(count - first, in_block));
    block.step([&](int thread) {
      if (thread >= own) return;
      // Apart, each of these needs fewer registers than the pixels do.
      locate(job, first + thread, tiles[thread]);
      read_matrix(job, tiles[thread]);
      if (frames && !tiles[thread].rect.empty()) fit_frame(tiles[thread]);
      if (tiles[thread].framed) narrow(job, tiles[thread]);
    });
    return own;
  }

  ONEOP_OUT_OF_LINE void locate(const Job& job, int64_t number, Tile& tile) const {
    tile.item = number / in_item;
    tile.image = job.image_of(tile.item);
    number -= tile.item * in_item;
    const int64_t x = number % across * kTile;
    const int64_t y = number / across * kTile;
    const Rect sampled = job.sampled(tile.item);
    tile.rect = {x, y, clamp(sampled.x1, x, x + kTile), clamp(sampled.y1, y, y + kTile)};
    tile.width = static_cast<int>(tile.rect.x1 - tile.rect.x0);
    tile.height = static_cast<int>(tile.rect.y1 - tile.rect.y0);
    tile.framed = false;
  }

  static ONEOP_OUT_OF_LINE void read_matrix(const Job& job, Tile& tile) {
    tile.homography = job.homography(tile.item);
  }

  static ONEOP_OUT_OF_LINE void fit_frame(Tile& tile) {
    tile.frame.fit(tile.homography, tile.rect);
    tile.framed = tile.frame.valid;
  }

  ONEOP_OUT_OF_LINE void narrow(const Job& job, Tile& tile) const {
    tile.source = source + tile.image * image_bytes;
    tile.target = static_cast<char*>(job.target.data) +
                  job.target.offset(tile.item, 0, tile.rect.y0, tile.rect.x0) * target_element;
    tile.origin_x = small_origin(tile.frame.origin_x, job.source.width, job.border);
    tile.origin_y = small_origin(tile.frame.origin_y, job.source.height, job.border);
  }

  static ONEOP_FN int small_origin(int64_t origin, int64_t size, Border border) {
    constexpr auto kMargin = static_cast<int64_t>(2 * Frame::kReach);
    const int64_t clamped = clamp(origin, -kMargin, size + kMargin);
    const bool repeats = border != Border::constant && border != Border::replicate;
    return static_cast<int>(repeats && clamped != origin ? origin % period(size, border) : clamped);
  }
};

// Calls fn(column, row) for each of the calling thread's pixels in a tile.
template <class Fn>
ONEOP_FN void for_each_pixel(const Tile& tile, const Fn& fn) {
  const int column = cuda::lane_index();
  if (column >= tile.width) return;
  for (int row = cuda::warp_index(); row < tile.height; row += cuda::kWarps) {
    // The tile is read afresh each time: registers are worth more as room for further blocks.
    asm volatile("" ::: "memory");
    fn(column, row);
  }
}

template <class T, int K>
ONEOP_FN Pixel<T, K, ChannelGroup> exact_pixel(const Job& job, const ChannelGroup& channels,
                                               const Tile& tile, int column, int row) {
  const int64_t x = tile.rect.x0 + column;
  const int64_t y = tile.rect.y0 + row;
  const auto site = Site<K, Real<T>>::exact(job, tile.homography, x, y);
  return {job, channels, channels.first, channels.last, tile.item, tile.image, x, y, site};
}

}  // namespace oneop::ops::warp::gpu
