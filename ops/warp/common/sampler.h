// The one sampler: which pixels a position reads, and with what weights. K is the number of taps
// along each axis: 1 for nearest, 2 for linear, 4 for cubic.
#pragma once

#include "job.h"

namespace oneop::ops::warp {

// How far the first tap lies before the pixel at or before the position.
template <int K>
constexpr int kLead = (K - 1) / 2;

// The distance after which a border repeats, for the borders that do.
template <class I>
ONEOP_FN I period(I size, Border border) {
  if (border == Border::wrap) return size;
  return border == Border::reflect ? 2 * size : max<I>(2 * size - 2, 1);
}

// fold(), for a border that repeats.
template <class I>
ONEOP_OUT_OF_LINE I fold_repeating(I i, I size, Border border) {
  const I length = period(size, border);
  if (i <= -length || i >= length) i %= length;
  if (i < 0) i += length;
  return i < size ? i : length - i - (border == Border::reflect ? 1 : 0);
}

// The pixel that stands in for `i` on an axis of `size` pixels, or -1 for the border value.
template <class I>
ONEOP_FN I fold(I i, I size, Border border) {
  if (i >= 0 && i < size) return i;
  if (border == Border::constant) return -1;
  if (border == Border::replicate) return i < 0 ? 0 : size - 1;
  return fold_repeating(i, size, border);
}

// An integer that folds like the whole number `i`, however large that is.
ONEOP_OUT_OF_LINE int64_t equivalent(double i, int64_t size, Border border) {
  if (abs(i) < 0x1p62) return int64_t(i);
  if (border == Border::constant || border == Border::replicate) return i < 0 ? -8 : size + 8;
  return int64_t(::fmod(i, double(period(size, border))));
}

// The weights for a position `f` past the pixel before it.
template <int K, class C>
ONEOP_FN void weigh(C f, C (&weights)[K]) {
  const C g = 1 - f;
  if constexpr (K == 1) {
    weights[0] = 1;
  } else if constexpr (K == 2) {
    weights[0] = g;
    weights[1] = f;
  } else {  // Keys's kernel with A = -0.75
    const C outer = C(-0.75) * f * g;
    weights[0] = outer * g;
    weights[1] = (C(1.25) * f - C(2.25)) * f * f + 1;
    weights[2] = (C(1.25) * g - C(2.25)) * g * g + 1;
    weights[3] = outer * f;
  }
}

// The derivatives of those weights.
template <int K, class C>
ONEOP_FN void slope(C f, C (&slopes)[K]) {
  [[maybe_unused]] const C g = 1 - f;
  if constexpr (K == 1) {
    slopes[0] = 0;
  } else if constexpr (K == 2) {
    slopes[0] = -1;
    slopes[1] = 1;
  } else {
    slopes[0] = C(-0.75) * g * (g - 2 * f);
    slopes[1] = (C(3.75) * f - C(4.5)) * f;
    slopes[2] = (C(4.5) - C(3.75) * g) * g;
    slopes[3] = C(-0.75) * f * (2 * g - f);
  }
}

// The K columns and K rows that a position reads, after folding. -1 stands for the border value.
template <int K>
struct Taps {
  int64_t x[K], y[K];

  Taps() = default;
  ONEOP_FN Taps(const Job& job, int64_t first_x, int64_t first_y) {
    ONEOP_UNROLL
    for (int k = 0; k < K; ++k) {
      x[k] = fold(first_x + k, job.source.width, job.border);
      y[k] = fold(first_y + k, job.source.height, job.border);
    }
  }

  ONEOP_FN bool inside(int row, int column) const { return (x[column] | y[row]) >= 0; }
  ONEOP_FN int64_t offset(const Images& images, int row, int column) const {
    return y[row] * images.y_stride + x[column] * images.x_stride;
  }
};

// Where the border makes all the taps of an axis one pixel, the derivative along it is exactly
// zero. Its rounding error must not be left to grow with a distant position.
template <int K, class I>
ONEOP_FN bool varies(const I (&taps)[K]) {
  bool found = false;
  for (int k = 1; k < K; ++k) found = found || taps[k] != taps[0];
  return found;
}

// Whether a pixel whose first tap is (x, y) reads anything but the border value.
template <int K, class I>
ONEOP_FN bool is_live(I x, I y, I width, I height, Border border) {
  return border != Border::constant || (x > -K && x < width && y > -K && y < height);
}

// The sum of tap(row, column) over K by K taps, weighted along each axis.
template <int K, class C, class Tap>
ONEOP_FN C weighted_sum(const C (&across)[K], const C (&down)[K], const Tap& tap) {
  C sum = 0;
  ONEOP_UNROLL
  for (int row = 0; row < K; ++row) {
    C line = 0;
    ONEOP_UNROLL
    for (int k = 0; k < K; ++k)
      line = k == 0 ? tap(row, k) * across[k] : line + tap(row, k) * across[k];
    sum = row == 0 ? line * down[row] : sum + line * down[row];
  }
  return sum;
}

// Where one output pixel reads.
template <int K, class C>
struct Site {
  bool live;     // if not, the pixel is the border value and has no gradient
  int64_t x, y;  // the first tap
  C fx, fy;

  // From positions in double precision.
  static ONEOP_FN Site exact(const Job& job, const Homography& h, int64_t column, int64_t row) {
    const Point p = h.apply(double(column), double(row));
    if (!h.valid || !p.finite()) return {};
    const double x = K == 1 ? ::rint(p.x) : floor(p.x);
    const double y = K == 1 ? ::rint(p.y) : floor(p.y);
    const Images& source = job.source;
    const int64_t left = equivalent(x, source.width, job.border) - kLead<K>;
    const int64_t top = equivalent(y, source.height, job.border) - kLead<K>;
    return {is_live<K>(left, top, source.width, source.height, job.border), left, top, C(p.x - x),
            C(p.y - y)};
  }
};

// Rounds to even and saturates when T is an integer.
template <class T, class C>
ONEOP_FN T to_pixel(C value) {
  if constexpr (std::is_integral_v<T>) {
    constexpr float kBottom = std::is_signed_v<T> ? -(1 << (8 * sizeof(T) - 1)) : 0;
    constexpr float kTop = kBottom + (1 << 8 * sizeof(T)) - 1;
    return T(::rintf(value > kBottom ? min(float(value), kTop) : kBottom));
  } else {
    return T(Compute<T>(value));
  }
}

// Writes one element of the target.
template <class T, class C>
ONEOP_FN void put(const Job& job, int64_t offset, const Channel& channel, C sample) {
  if (job.normalize) {
    store(job.target.data, job.target.dtype, offset, (sample - channel.mean) * channel.scale);
  } else {
    static_cast<T*>(job.target.data)[offset] = to_pixel<T>(sample);
  }
}

// A live site's taps and weights, found once and used for every channel.
template <int K, class C>
struct Sampler {
  Taps<K> taps;
  C wx[K], wy[K];

  ONEOP_FN Sampler(const Job& job, const Site<K, C>& site) : taps(job, site.x, site.y) {
    weigh(site.fx, wx);
    weigh(site.fy, wy);
  }

  // The taps of one plane, combined with any weights.
  template <class T>
  ONEOP_FN C combine(const Images& source, const T* plane, C border, const C (&across)[K],
                     const C (&down)[K]) const {
    return weighted_sum(across, down, [&](int row, int k) {
      return taps.inside(row, k) ? C(plane[taps.offset(source, row, k)]) : border;
    });
  }

  // Calls add(offset, share) for each tap inside `images`, in rows [top, bottom).
  template <class Add>
  ONEOP_FN void spread(const Images& images, int64_t top, int64_t bottom, C value,
                       const Add& add) const {
    ONEOP_UNROLL
    for (int row = 0; row < K; ++row) {
      if (taps.y[row] < top || taps.y[row] >= bottom) continue;
      ONEOP_UNROLL
      for (int k = 0; k < K; ++k) {
        if (taps.x[k] >= 0) add(taps.offset(images, row, k), value * wy[row] * wx[k]);
      }
    }
  }
};

// One output pixel of one item, for the channels [first, last) of the table `channels`.
template <class T, int K, class Table>
struct Pixel {
  using C = Real<T>;

  const Job& job;
  const Table& channels;
  int64_t first, last;
  int64_t item, image, x, y;
  Site<K, C> site;

  ONEOP_FN const T* plane(int64_t c) const {
    return static_cast<const T*>(job.source.data) + job.source.offset(image, c);
  }

  // The gradient of the sample, before it was normalised.
  ONEOP_FN C gradient(int64_t c) const {
    return load<C>(job.target.data, job.target.dtype, job.target.offset(item, c, y, x)) *
           channels[c].scale;
  }

  ONEOP_FN void forward() const {
    const int64_t offset = job.target.offset(item, 0, y, x);
    if (!site.live) {
      for (int64_t c = first; c < last; ++c) {
        put<T>(job, offset + c * job.target.channel_stride, channels[c], C(channels[c].border));
      }
      return;
    }
    const Sampler<K, C> sampler(job, site);
    for (int64_t c = first; c < last; ++c) {
      const C sample =
          sampler.combine(job.source, plane(c), C(channels[c].border), sampler.wx, sampler.wy);
      put<T>(job, offset + c * job.target.channel_stride, channels[c], sample);
    }
  }

  ONEOP_FN void add_matrix_gradient(const Homography& h, Matrix3& sum) const {
    if (!site.live) return;
    const Sampler<K, C> sampler(job, site);
    C sx[K];
    C sy[K];
    slope(site.fx, sx);
    slope(site.fy, sy);
    C du = 0;
    C dv = 0;
    for (int64_t c = first; c < last; ++c) {
      const C upstream = gradient(c);
      du += upstream * sampler.combine(job.source, plane(c), C(channels[c].border), sx, sampler.wy);
      dv += upstream * sampler.combine(job.source, plane(c), C(channels[c].border), sampler.wx, sy);
    }
    h.accumulate(double(x), double(y), varies(sampler.taps.x) ? du : 0,
                 varies(sampler.taps.y) ? dv : 0, sum);
  }

  // Calls add(offset in `into`, share) for each tap in rows [top, bottom).
  template <class Add>
  ONEOP_FN void add_source_gradient(const Images& into, int64_t top, int64_t bottom,
                                    const Add& add) const {
    if (!site.live) return;
    const Sampler<K, C> sampler(job, site);
    for (int64_t c = first; c < last; ++c) {
      const int64_t start = into.offset(image, c);
      sampler.spread(into, top, bottom, gradient(c),
                     [&](int64_t at, C share) { add(start + at, share); });
    }
  }
};

}  // namespace oneop::ops::warp
