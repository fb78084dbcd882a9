// For each point of `a`, the squared distance to the nearest of `b`, and which that is.
#include <oneop/oneop.h>

using oneop::In;
using oneop::Out;
using oneop::Shape;

struct NearestPoint {
  static void declare(oneop::Signature<NearestPoint>& op) {
    op.input("a").shape("cloud n 3").input("b").shape("cloud m 3").batch("cloud n");
    op.output("distance").shape("cloud n").output("index", oneop::int64).shape("cloud n");
    op.differentiable();
  }

  void shapes(const Shape&, const Shape& b, Shape&, Shape&) const {
    b.require(b[1] >= 1, "at least one point");
    b.require(b[1] <= INT32_MAX, "fewer than 2^31 points");
  }

  template <class T, class Lane>
  ONEOP_FN void at(int64_t cloud, Lane n, In<T> a, In<T> b, Out<T> distance,
                   Out<int64_t> index) const {
    const auto x = a(cloud, n, 0), y = a(cloud, n, 1), z = a(cloud, n, 2);
    const auto squared = [&](auto m) {
      const auto dx = x - b(cloud, m, 0), dy = y - b(cloud, m, 1), dz = z - b(cloud, m, 2);
      return dx * dx + dy * dy + dz * dz;
    };
    auto best = oneop::detach(squared(0));
    oneop::Varying<int, Lane> found = 0;
    for (int m = 1; m < b.size(1); ++m) {
      const auto own = oneop::detach(squared(m));
      const auto nearer = !(own >= best || oneop::is_nan(best));  // the first NaN wins
      found = oneop::where(nearer, m, found);
      best = oneop::where(nearer, own, best);
    }
    distance(cloud, n) = squared(found);
    index(cloud, n) = found;
  }
};
ONEOP_REGISTER("nearest_point", NearestPoint);
