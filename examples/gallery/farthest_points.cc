// Farthest point sampling, as in PointNet++: from point 0, each next one is the farthest from those
// before it. Of equals it is the first, and a distance of NaN is the farthest.
#include <oneop/oneop.h>

using oneop::In;
using oneop::Out;
using oneop::Shape;

struct FarthestPoints {
  oneop::Extent count;

  static void declare(oneop::Signature<FarthestPoints>& op) {
    op.input("points").shape("cloud n 3").output("index", oneop::int64).shape("cloud count");
    op.attribute("count", &FarthestPoints::count).required();
    op.scratch("nearest", "n").batch("cloud").over("cloud").lanes("n");
  }

  void shapes(const Shape& points, Shape&) const {
    points.require(points[1] >= count, "at least count points");
  }

  template <class T, class Lane>
  ONEOP_FN void at(oneop::Team<Lane> team, int64_t cloud, In<T> points, Out<int64_t> index,
                   oneop::Scratch<oneop::Compute<T>> nearest) const {
    team.each(points.size(1), [&](Lane n) { nearest(n) = INFINITY; });
    int64_t chosen = 0;
    for (int64_t step = 0; step < count.value(); ++step) {
      team.once([&] { index(cloud, step) = chosen; });
      const auto x = points(cloud, chosen, 0), y = points(cloud, chosen, 1),
                 z = points(cloud, chosen, 2);
      chosen = team.argmax(points.size(1), [&](Lane n) {
        const auto dx = points(cloud, n, 0) - x, dy = points(cloud, n, 1) - y,
                   dz = points(cloud, n, 2) - z;
        const auto distance = oneop::min(dx * dx + dy * dy + dz * dz, nearest(n));
        nearest(n) = distance;
        return distance;
      });
    }
  }
};
ONEOP_REGISTER("farthest_points", FarthestPoints);
