// Non-maximum suppression of rotated boxes. How many survive depends on the data, so `keep` has
// room for all of them, is padded with -1, and comes with a count.
#include <oneop/oneop.h>

#include <algorithm>
#include <complex>
#include <numeric>

using oneop::In;
using oneop::Out;
using oneop::Shape;
using Point = std::complex<double>;

double cross(Point a, Point b) { return (std::conj(a) * b).imag(); }

struct Box {
  Point corners[4];
  double area;

  // The area that this box shares with another: clips it by each of the other's edges.
  double overlap(const Box& other) const {
    std::vector<Point> polygon(corners, corners + 4);
    for (int edge = 0; edge < 4; ++edge) {
      const Point start = other.corners[edge];
      const Point direction = other.corners[(edge + 1) % 4] - start;
      std::vector<Point> inside;
      for (size_t i = 0; i < polygon.size(); ++i) {
        const Point a = polygon[i];
        const Point b = polygon[(i + 1) % polygon.size()];
        const double depth_a = cross(direction, a - start);
        const double depth_b = cross(direction, b - start);
        if (depth_a >= 0) inside.push_back(a);
        if (depth_a * depth_b < 0) inside.push_back(a + (b - a) * (depth_a / (depth_a - depth_b)));
      }
      polygon.swap(inside);
    }
    double twice = 0;
    for (size_t i = 0; i < polygon.size(); ++i)
      twice += cross(polygon[i], polygon[(i + 1) % polygon.size()]);
    return std::min({twice / 2, area, other.area});
  }
};

struct RotatedNms {
  using Types = oneop::Types<float, double>;

  float iou_threshold = 0.5F;

  static void declare(oneop::Signature<RotatedNms>& op) {
    op.input("boxes").input("scores");
    op.output("keep", oneop::int64).filled(-1).output("count", oneop::int64);
    op.attribute("iou_threshold", &RotatedNms::iou_threshold);
    op.doc(
        "Boxes are (x, y, width, height, radians). "
        "Returns the survivors, best first, and their count.");
  }

  void shapes(const Shape& boxes, const Shape& scores, Shape& keep, Shape& count) const {
    scores.require(scores.rank() == 1, "shape [N]");
    boxes.require_like({scores[0], 5}, "shape [N, 5] for N scores");
    keep = {scores[0]};
    count = {};
  }

  int64_t workspace(const oneop::Context& /*context*/, const oneop::Tensor& /*boxes*/,
                    const oneop::Tensor& scores, const oneop::Tensor& /*keep*/,
                    const oneop::Tensor& /*count*/) const {
    return scores.count() * int64_t{sizeof(Box) + sizeof(int64_t)};
  }

  template <class T>
  void cpu(const oneop::Context& context, In<T> boxes, In<T> scores, Out<int64_t> keep,
           Out<int64_t> count) const {
    const int64_t total = scores.count();
    auto* kept = context.workspace<Box>();
    auto* order = reinterpret_cast<int64_t*>(kept + total);
    std::iota(order, order + total, 0);
    const auto rank = [&](int64_t i) { return std::isnan(scores(i)) ? -HUGE_VAL : scores(i); };
    std::stable_sort(order, order + total, [&](int64_t a, int64_t b) { return rank(a) > rank(b); });

    int64_t found = 0;
    for (int64_t k = 0; k < total; ++k) {
      const int64_t i = order[k];
      const Point centre(boxes(i, 0), boxes(i, 1));
      const Point turn = std::polar<double>(1, boxes(i, 4));
      const Point across = turn * Point(std::abs(boxes(i, 2)) / 2, 0);
      const Point down = turn * Point(0, std::abs(boxes(i, 3)) / 2);
      const Box box{{centre - across - down, centre + across - down, centre + across + down,
                     centre - across + down},
                    4 * cross(across, down)};
      const auto suppresses = [&](const Box& better) {
        const double shared = box.overlap(better);
        return shared > iou_threshold * (box.area + better.area - shared);
      };
      if (std::any_of(kept, kept + found, suppresses)) continue;
      keep(found) = i;
      kept[found++] = box;
    }
    count() = found;
  }
};
ONEOP_REGISTER("rotated_nms", RotatedNms);
