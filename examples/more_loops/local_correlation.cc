// FlowNet's cost volume: each pixel of `a` against its neighbours in `b`.
#include <oneop/oneop.h>

using oneop::In;
using oneop::Out;
using oneop::Shape;

struct LocalCorrelation {
  int radius = 4;

  static void declare(oneop::Signature<LocalCorrelation>& op) {
    op.input("a").shape("n c h w").input("b").shape("n c h w");
    op.output("y").shape("n d h w").batch("n").over("n h d w");
    op.attribute("radius", &LocalCorrelation::radius);
  }

  void shapes(const Shape&, const Shape&, Shape& y) const {
    if (radius < 0 || radius > 64) oneop::reject("radius", "0 to 64", radius);
    y[1] = (2 * radius + 1) * (2 * radius + 1);
  }

  template <class T, class Lane, class C = oneop::Compute<T>>
  ONEOP_FN void at(int64_t n, int64_t h, int64_t d, Lane w, In<T> a, In<T> b, Out<T> y) const {
    const int64_t dy = d / (2 * radius + 1) - radius, dx = d % (2 * radius + 1) - radius;
    const auto total = oneop::sum(
        a.size(1), [&](int64_t c) { return a(n, c, h, w) * b.or_zero(n, c, h + dy, w + dx); });
    y(n, d, h, w) = total / oneop::sqrt(oneop::max(C(a.size(1)), 1));
  }
};
ONEOP_REGISTER("local_correlation", LocalCorrelation);
