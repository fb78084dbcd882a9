// Label masks: images of bools or integers whose values are copied, never weighed.
#pragma once

#include <oneop/error.h>

#include <limits>

#include "job.h"

namespace oneop::ops::warp {

// The types that only nearest interpolation takes, and all that a warp does.
using Labels = Types<bool, int8_t, uint32_t, int32_t, int64_t>;
using PixelsOrLabels = Types<uint8_t, uint16_t, int16_t, Half, BFloat16, float, double, bool,
                             int8_t, uint32_t, int32_t, int64_t>;

// A rounded border value would be another label, so these types refuse one that they cannot hold.
inline void require_exact_border(DType dtype, float value) {
  Types<bool, int8_t, int16_t, uint32_t, int32_t, int64_t>::visit(dtype, [&](auto zero) {
    using Limits = std::numeric_limits<decltype(zero)>;
    constexpr int64_t kExact =
        (1 << 24) - 1;  // an attribute is a float32, so may have been rounded
    const int64_t low = max<int64_t>(Limits::min(), -kExact);
    const int64_t high = min<int64_t>(Limits::max(), kExact);
    if (value >= float(low) && value <= float(high) && value == floor(value)) return;
    reject("border_value", text("a whole number from ", low, " to ", high, " for ", name_of(dtype)),
           value);
  });
}

// Calls fn(job, channels) for each channel of a label mask. To the kernels, a label is then a pixel
// of one or four unsigned pieces, which they copy exactly.
template <class Fn>
void for_each_label_plane(const Job& whole, const Channels& channels, const Fn& fn) {
  const int size = size_of(whole.source.dtype);
  const int pieces = size == 1 ? 1 : 4;
  const int bits = 8 * size / pieces;
  for (int64_t c = 0; c < whole.source.channels; ++c) {
    Job job = whole;
    for (Images* images : {&job.source, &job.target}) {
      if (images->elements() > 0)
        images->data = static_cast<char*>(images->data) + images->offset(0, c) * size;
      images->dtype = bits == 8 ? DType::uint8 : DType::uint16;
      images->channels = pieces;
      images->channel_stride = 1;
      images->image_stride *= pieces;
      images->y_stride *= pieces;
      images->x_stride *= pieces;
    }
    const auto border = static_cast<uint64_t>(static_cast<int64_t>(channels[c].border));
    Channels parts;
    for (int i = 0; i < pieces; ++i)  // little-endian
      parts.entries.push_back({float(border >> i * bits & ((1U << bits) - 1)), 0, 1});
    fn(job, parts);
  }
}

}  // namespace oneop::ops::warp
