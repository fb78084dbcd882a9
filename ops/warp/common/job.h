// One call of any warp, forward or backward, in the terms that the kernels share.
#pragma once

#include <oneop/context.h>
#include <oneop/view.h>

#include <vector>

#include "geometry.h"

namespace oneop::ops::warp {

enum class Interpolation { nearest, linear, cubic };
enum class Border { constant, replicate, reflect, reflect101, wrap };

using Pixels = Types<uint8_t, uint16_t, int16_t, Half, BFloat16, float, double>;

// The type in which pixels of type T are weighed.
template <class T>
using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;

// A batch of images in any layout. Strides are in elements.
struct Images {
  void* data;
  DType dtype;
  int64_t count, channels, height, width;
  int64_t image_stride, channel_stride, y_stride, x_stride;

  ONEOP_FN int64_t offset(int64_t image, int64_t channel, int64_t y = 0, int64_t x = 0) const {
    return image * image_stride + channel * channel_stride + y * y_stride + x * x_stride;
  }
  // Whether a row's pixels follow each other with no gap, each holding all its channels.
  bool interleaved() const { return channels > 1 && channel_stride == 1 && x_stride == channels; }
  int64_t elements() const { return count * channels * height * width; }
};

struct Matrices {
  void* data;
  DType dtype;
  int rows;  // 2 for an affine map
  int64_t count;
  int64_t strides[3];

  ONEOP_FN int64_t offset(int64_t matrix, int entry) const {
    return matrix * strides[0] + entry / 3 * strides[1] + entry % 3 * strides[2];
  }
};

// What differs between the source's channels. An output is (sample - mean) * scale.
struct Channel {
  float border;  // a value of the source's dtype
  float mean;
  float scale;
};

ONEOP_FN int64_t read_index(const void* data, DType dtype, int64_t offset) {
  return dtype == DType::int32 ? static_cast<const int32_t*>(data)[offset]
                               : static_cast<const int64_t*>(data)[offset];
}

// The top-left part of each item that is sampled, as integers [items, 2]. The rest is `pad_value`.
struct ValidSizes {
  const void* data;  // null if every item is sampled whole
  DType dtype;
  int64_t item_stride, height_at, width_at;
  float pad_value;
};

// Item i of the target is some image of the source, seen through some matrix.
struct Job {
  Images source;
  Images target;  // the output, or its gradient
  Matrices matrices;
  const void* index;  // the image for each item, or null
  DType index_dtype;
  int64_t index_stride;
  Interpolation interpolation;
  Border border;
  bool inverse;
  bool normalize;  // otherwise the target has the source's dtype, and mean and scale do not apply
  ValidSizes valid = {};

  ONEOP_FN Rect sampled(int64_t item) const {
    if (valid.data == nullptr) return {0, 0, target.width, target.height};
    const auto read = [&](int64_t at, int64_t most) {
      return clamp<int64_t>(read_index(valid.data, valid.dtype, item * valid.item_stride + at), 0,
                            most);
    };
    return {0, 0, read(valid.width_at, target.width), read(valid.height_at, target.height)};
  }

  // The source image for an item, or -1 if there is nothing to read.
  ONEOP_FN int64_t image_of(int64_t item) const {
    if (source.height == 0 || source.width == 0) return -1;
    if (index == nullptr) return source.count == 1 ? 0 : item;
    const auto image = read_index(index, index_dtype, item * index_stride);
    return image >= 0 && image < source.count ? image : -1;
  }

  ONEOP_FN Homography matrix(int64_t number) const {
    Matrix3 given = {0, 0, 0, 0, 0, 0, 0, 0, 1};
    ONEOP_UNROLL
    for (int i = 0; i < 9; ++i) {
      const int64_t offset = matrices.offset(number, i);
      if (i >= matrices.rows * 3) continue;
      given[i] = matrices.dtype == DType::float64
                     ? static_cast<const double*>(matrices.data)[offset]
                     : static_cast<const float*>(matrices.data)[offset];
    }
    return Homography::from(given, !inverse);
  }

  ONEOP_FN Homography homography(int64_t item) const {
    Homography result = matrix(matrices.count == 1 ? 0 : item);
    result.valid = result.valid && image_of(item) >= 0;
    return result;
  }
};

// One entry for each of the source's channels, or a single one for all.
struct Channels {
  std::vector<Channel> entries;

  bool uniform() const { return entries.size() == 1; }
  const Channel& operator[](int64_t channel) const {
    return entries[uniform() ? 0 : static_cast<size_t>(channel)];
  }
};

// The data of an unwanted gradient is null.
struct Gradients {
  Images source;
  Matrices matrices;
};

// Calls fn(T{}, taps), where T is the source's type and taps is a compile-time count for each axis.
template <class Set = Pixels, class Fn>
bool dispatch(const Job& job, const Fn& fn) {
  return Set::visit(job.source.dtype, [&](auto zero) {
    if (job.interpolation == Interpolation::nearest) fn(zero, std::integral_constant<int, 1>{});
    if (job.interpolation == Interpolation::linear) fn(zero, std::integral_constant<int, 2>{});
    if (job.interpolation == Interpolation::cubic) fn(zero, std::integral_constant<int, 4>{});
  });
}

namespace cpu {
void forward(const Context& context, const Job& job, const Channels& channels);
int64_t workspace(const Job& job, bool source_wanted, bool matrices_wanted);
void backward(const Context& context, const Job& job, const Channels& channels,
              const Gradients& gradients);
}  // namespace cpu

namespace gpu {
void forward(const Context& context, const Job& job, const Channels& channels);
int64_t workspace(const Context& context, const Job& job, bool source_wanted, bool matrices_wanted);
void backward(const Context& context, const Job& job, const Channels& channels,
              const Gradients& gradients);
}  // namespace gpu

}  // namespace oneop::ops::warp
