// The homography that takes four points to four points, in closed form.
#include <oneop/oneop.h>

namespace oneop::ops {

// Four points, measured from their mean so that a small quad far from the origin loses nothing.
struct Quad {
  double x[4], y[4];
  double mean_x = 0, mean_y = 0;
  // Twice the signed area of the first three points, with point i replaced by the fourth. These
  // are the fourth point's barycentric coordinates, up to scale.
  double areas[3];
  bool degenerate = false;

  ONEOP_FN Quad(const Tensor& points, const Index& index) {
    // The points broadcast against the output's leading axes.
    int64_t start = 0;
    for (int axis = 1; axis <= points.rank - 2; ++axis) {
      if (points.size(-2 - axis) != 1) start += index[-axis] * points.stride(-2 - axis);
    }
    const auto read = [&](int64_t offset) -> double {
      if (points.dtype == DType::float32) return static_cast<const float*>(points.data)[offset];
      return static_cast<const double*>(points.data)[offset];
    };
    ONEOP_UNROLL
    for (int i = 0; i < 4; ++i) {
      x[i] = read(start + i * points.stride(-2));
      y[i] = read(start + i * points.stride(-2) + points.stride(-1));
      mean_x += x[i] / 4;
      mean_y += y[i] / 4;
    }
    area(0, 1, 2);
    ONEOP_UNROLL
    for (int i = 0; i < 3; ++i) areas[i] = area(3, (i + 1) % 3, (i + 2) % 3);
    ONEOP_UNROLL
    for (int i = 0; i < 4; ++i) x[i] -= mean_x, y[i] -= mean_y;
  }

  // Three points are in line if their area is lost in the rounding of its terms, or is not finite.
  ONEOP_FN double area(int a, int b, int c) {
    const double left = (x[b] - x[a]) * (y[c] - y[a]);
    const double right = (y[b] - y[a]) * (x[c] - x[a]);
    degenerate = degenerate || !(abs(left - right) > 0x1p-48 * (abs(left) + abs(right)));
    return left - right;
  }
};

struct PerspectiveTransform {
  using Types = oneop::Types<float, double>;
  static constexpr int kInnerRank = 2;

  static void declare(Signature<PerspectiveTransform>& op) {
    op.input("source").autocast(Autocast::float32).batch_axes("...__");
    op.input("destination", Types::named("D")).autocast(Autocast::float32).batch_axes("...__");
    op.output("matrix").batch_axes("...__");
    op.doc(
        "The [..., 3, 3] homography that takes the [..., 4, 2] points `source`, in (x, y) order,\n"
        "to `destination`. It has the dtype of `source`. Leading axes broadcast. A degenerate\n"
        "quad gives the zero matrix.");
  }

  void shapes(const Shape& source, const Shape& destination, Shape& matrix) const {
    for (const Shape* points : {&source, &destination}) {
      points->require(points->rank() >= 2, "shape [..., 4, 2]");
      points->require((*points)[-2] == 4, "shape [..., 4, 2]");
      points->require((*points)[-1] == 2, "shape [..., 4, 2]");
    }
    matrix = destination.broadcast(source);
    matrix[-2] = matrix[-1] = 3;
    matrix.follow(source, -1);
  }

  template <class T>
  ONEOP_FN void at(const Index& index, const Tensor& source, const Tensor& destination,
                   const Out<T>& matrix) const {
    const Quad from(source, index);
    const Quad to(destination, index);

    // The sum, over the first three points, of the destination point times the line through the
    // other two source points, weighted so that the fourth point lands right.
    double h[3][3] = {};
    double w_terms = 0;
    ONEOP_UNROLL
    for (int i = 0; i < 3; ++i) {
      const int j = (i + 1) % 3;
      const int k = (i + 2) % 3;
      const double weight = to.areas[i] / from.areas[i];
      const double line[3] = {from.y[j] - from.y[k], from.x[k] - from.x[j],
                              from.x[j] * from.y[k] - from.x[k] * from.y[j]};
      const double point[3] = {to.x[i], to.y[i], 1};
      ONEOP_UNROLL
      for (int n = 0; n < 9; ++n) h[n / 3][n % 3] += weight * point[n / 3] * line[n % 3];
      w_terms += abs(weight * line[2]);
    }
    // w is 1 at the source's mean, unless the mean lies on the horizon.
    // Far from the origin, the centred points' own mean is not quite 0.
    const auto mean = [](const double (&v)[4]) { return (v[0] + v[1] + v[2] + v[3]) / 4; };
    const double w = h[2][2] + h[2][0] * mean(from.x) + h[2][1] * mean(from.y);
    const double scale = abs(w) > 0x1p-44 * w_terms ? w : abs(h[2][0]) + abs(h[2][1]);

    bool usable = !from.degenerate && !to.degenerate;
    ONEOP_UNROLL
    for (int row = 0; row < 3; ++row) {
      const double shift = row == 0 ? to.mean_x : row == 1 ? to.mean_y : 0;
      ONEOP_UNROLL
      for (int column = 0; column < 3; ++column)
        h[row][column] = (h[row][column] + shift * h[2][column]) / scale;
      h[row][2] -= h[row][0] * from.mean_x + h[row][1] * from.mean_y;
      usable = usable && is_finite(h[row][2]);
    }
    T* result = &matrix(index);
    ONEOP_UNROLL
    for (int n = 0; n < 9; ++n) {
      result[n / 3 * matrix.stride(-2) + n % 3 * matrix.stride(-1)] =
          usable ? T(h[n / 3][n % 3]) : T(0);
    }
  }
};

ONEOP_REGISTER("perspective_transform", PerspectiveTransform);

}  // namespace oneop::ops
