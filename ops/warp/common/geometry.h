// Where an output pixel reads the source. The CPU and the GPU share all of this.
//
// Pixel centres are the integers. The build forbids fusing a product into a sum, so that a singular
// matrix is singular on every device.
#pragma once

#include <oneop/math.h>

namespace oneop::ops::warp {

// Output pixels [x0, x1) by [y0, y1).
struct Rect {
  int64_t x0, y0, x1, y1;

  ONEOP_FN bool empty() const { return x0 >= x1 || y0 >= y1; }
};

// A gradient with respect to the nine entries of a matrix, row by row.
using Matrix3 = double[9];

struct Point {
  double x, y, w;  // w is the divisor that gave x and y

  ONEOP_FN bool finite() const { return is_finite(x) && is_finite(y); }
};

// The map from output pixels to source positions.
struct Homography {
  double m[9];
  bool valid;          // if not, every pixel is the border value
  double scale;        // the power of two by which the caller's matrix was multiplied
  double determinant;  // of that product if it was inverted, otherwise 0

  static ONEOP_FN Homography from(const Matrix3& given, bool invert) {
    Homography result{{}, true, 1, 0};
    double largest = 0;
    for (const double entry : given) {
      result.valid = result.valid && is_finite(entry);
      largest = max(largest, abs(entry));
    }
    if (!result.valid) return result;
    // Exact, and keeps the products below in range whatever the matrix's scale.
    int exponent = 0;
    ::frexp(largest, &exponent);
    result.scale = ::ldexp(1.0, clamp(-exponent, -1022, 1022));
    Matrix3 a;
    for (int i = 0; i < 9; ++i) result.m[i] = a[i] = given[i] * result.scale;
    if (!invert) return result;

    // The adjugate stands in for the inverse, since scale does not matter.
    double magnitude = 0;
    ONEOP_UNROLL
    for (int i = 0; i < 9; ++i) {
      const int row = i / 3;
      const int column = i % 3;
      const auto at = [&](int r, int c) { return a[(column + r) % 3 * 3 + (row + c) % 3]; };
      result.m[i] = at(1, 1) * at(2, 2) - at(1, 2) * at(2, 1);
      if (column != 0) continue;
      result.determinant += a[row] * result.m[i];
      magnitude += abs(a[row]) * (abs(at(1, 1) * at(2, 2)) + abs(at(1, 2) * at(2, 1)));
    }
    // Singular means that the determinant is lost in the rounding of its own terms.
    result.valid = abs(result.determinant) > 0x1p-50 * magnitude;
    return result;
  }

  ONEOP_FN Point apply(double x, double y) const {
    const double w = m[6] * x + m[7] * y + m[8];
    return {(m[0] * x + m[1] * y + m[2]) / w, (m[3] * x + m[4] * y + m[5]) / w, w};
  }

  // Adds to `sum` the gradient for m, given the gradient (du, dv) of the position read by (x, y).
  ONEOP_FN void accumulate(double x, double y, double du, double dv, Matrix3& sum) const {
    const Point p = apply(x, y);
    if (du == 0 && dv == 0) return;  // a position may be too large for the products below
    const double r = 1 / p.w;
    const double rows[3] = {du * r, dv * r, -(du * p.x + dv * p.y) * r};
    ONEOP_UNROLL
    for (int row = 0; row < 3; ++row) {
      sum[row * 3] += rows[row] * x;
      sum[row * 3 + 1] += rows[row] * y;
      sum[row * 3 + 2] += rows[row];
    }
  }

  // Entry i of the gradient for the caller's matrix, from the gradient for m.
  ONEOP_FN double given_gradient(const Matrix3& gradient, int i) const {
    if (!valid) return 0;
    if (determinant == 0) return gradient[i] * scale;
    double sum = 0;
    for (int j = 0; j < 3; ++j) {
      for (int k = 0; k < 3; ++k) sum += m[j * 3 + i / 3] * gradient[j * 3 + k] * m[i % 3 * 3 + k];
    }
    return -sum / determinant * scale;
  }
};

// The homography over one tile, in floats. Both the pixel and its position are measured from whole
// numbers near the tile's centre, so the error stays below 1/1000 pixel at any image size.
struct Frame {
  static constexpr double kReach = 512;  // of a position from the origin, in pixels

  bool valid;  // false near the horizon, and where the tile covers too much of the source
  bool affine;
  int64_t centre_x, centre_y;
  int64_t origin_x, origin_y;  // even, so that ties round as they would from 0
  double w;                    // at the centre
  // For the pixel (dx, dy) from the centre, the position from the origin is
  // (u[0] dx + u[1] dy + u[2]) / (d[0] dx + d[1] dy + 1), and likewise with v.
  float u[3], v[3], d[2];
  // More than a position's rounding error. One that falls this little short of a whole number
  // counts as that number, or it would take the pixel before as a tap, which may be the border.
  float snap;
  // Every position, rounded either way, lies within these bounds from the origin.
  int low_x, high_x, low_y, high_y;

  static Frame over(const Homography& h, const Rect& tile) {
    Frame frame{};
    frame.fit(h, tile);
    return frame;
  }

  // In place and in steps, since a GPU thread has too few registers for the whole at once.
  ONEOP_FN void fit(const Homography& h, const Rect& tile) {
    valid = h.valid && centre_on(h, tile);
    // While w keeps its sign, the tile's image is convex and its corners bound it.
    ONEOP_ROLLED
    for (int corner = 0; corner < 4 && valid; ++corner) {
      valid = include(h, corner % 2 == 0 ? tile.x0 : tile.x1 - 1,
                      corner / 2 == 0 ? tile.y0 : tile.y1 - 1);
    }
    valid = valid && incline(h, 0) && incline(h, 1);
    if (!valid) return;
    snap = float(max(max(-low_x, high_x), max(-low_y, high_y))) * 0x1p-21F;
    affine = h.m[6] == 0 && h.m[7] == 0;
  }

  ONEOP_OUT_OF_LINE bool centre_on(const Homography& h, const Rect& tile) {
    centre_x = (tile.x0 + tile.x1) / 2;
    centre_y = (tile.y0 + tile.y1) / 2;
    const Point centre = h.apply(double(centre_x), double(centre_y));
    if (!(abs(centre.x) < 0x1p36 && abs(centre.y) < 0x1p36)) return false;
    const double x = 2 * floor(centre.x / 2);
    const double y = 2 * floor(centre.y / 2);
    origin_x = int64_t(x);
    u[2] = float(centre.x - x);
    origin_y = int64_t(y);
    v[2] = float(centre.y - y);
    w = centre.w;
    low_x = low_y = int(kReach);
    high_x = high_y = -int(kReach);
    return true;
  }

  // Widens the bounds for one pixel.
  ONEOP_OUT_OF_LINE bool include(const Homography& h, int64_t column, int64_t row) {
    const Point p = h.apply(double(column), double(row));
    const double x = p.x - double(origin_x);
    const double y = p.y - double(origin_y);
    if (!(p.w / w > 0.5 && abs(x) < kReach && abs(y) < kReach)) return false;
    low_x = min(low_x, int(floor(x)) - 1);
    high_x = max(high_x, int(floor(x)) + 2);
    low_y = min(low_y, int(floor(y)) - 1);
    high_y = max(high_y, int(floor(y)) + 2);
    return true;
  }

  // Sets the coefficients of dx (axis 0) or dy (axis 1).
  ONEOP_OUT_OF_LINE bool incline(const Homography& h, int axis) {
    const double along[3] = {(h.m[axis] - double(origin_x) * h.m[6 + axis]) / w,
                             (h.m[3 + axis] - double(origin_y) * h.m[6 + axis]) / w,
                             h.m[6 + axis] / w};
    // The corners say nothing about a direction in which the tile is one pixel thick.
    if (!(abs(along[0]) + abs(along[1]) < 2 * kReach && abs(along[2]) < 1)) return false;
    u[axis] = float(along[0]);
    v[axis] = float(along[1]);
    d[axis] = float(along[2]);
    return true;
  }

  // Adds to `sum` the gradient for the homography. With (du, dv) the gradient of a pixel's position
  // (u, v) and r the reciprocal of its divisor, `moments` is the sum over the pixels of the column
  // (du, dv, du u + dv v) r times the row (dx, dy, 1).
  ONEOP_FN void accumulate(const Matrix3& moments, Matrix3& sum) const {
    double rows[3][3];
    ONEOP_UNROLL
    for (int j = 0; j < 3; ++j) {
      rows[0][j] = moments[j];
      rows[1][j] = moments[3 + j];
      rows[2][j] =
          -(moments[6 + j] + double(origin_x) * rows[0][j] + double(origin_y) * rows[1][j]);
    }
    ONEOP_UNROLL
    for (int i = 0; i < 3; ++i) {
      sum[3 * i] += (rows[i][0] + double(centre_x) * rows[i][2]) / w;
      sum[3 * i + 1] += (rows[i][1] + double(centre_y) * rows[i][2]) / w;
      sum[3 * i + 2] += rows[i][2] / w;
    }
  }
};

}  // namespace oneop::ops::warp
