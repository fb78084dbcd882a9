// For each point of `a`, the squared distances to the `k` nearest of `b`, and which those are.
// The nearest comes first, and a NaN last.
#include <oneop/oneop.h>

using oneop::In;
using oneop::Out;
using oneop::Shape;

struct Knn {
  oneop::Extent k;

  static void declare(oneop::Signature<Knn>& op) {
    op.input("a").shape("cloud n 3").input("b").shape("cloud m 3");
    op.output("distance").shape("cloud n k").output("index", oneop::int64).shape("cloud n k");
    op.attribute("k", &Knn::k).required();
    op.batch("cloud n").over("cloud n").lanes("m").differentiable();
  }

  void shapes(const Shape&, const Shape& b, Shape&, Shape&) const {
    b.require(b[1] >= k, "at least k points");
  }

  template <class T, class Lane>
  ONEOP_FN void at(oneop::Team<Lane> team, int64_t cloud, int64_t n, In<T> a, In<T> b,
                   Out<T> distance, Out<int64_t> index) const {
    const auto x = a(cloud, n, 0), y = a(cloud, n, 1), z = a(cloud, n, 2);
    const auto squared = [&](auto m) {
      const auto dx = x - b(cloud, m, 0), dy = y - b(cloud, m, 1), dz = z - b(cloud, m, 2);
      return dx * dx + dy * dy + dz * dz;
    };
    team.smallest(k.value(), b.size(1), squared, [&](int64_t rank, int64_t m) {
      team.once([&] {
        distance(cloud, n, rank) = squared(m);
        index(cloud, n, rank) = m;
      });
    });
  }
};
ONEOP_REGISTER("knn", Knn);
