// PointNet++'s upsampling: a weighted sum of three points' features.
#include <oneop/oneop.h>

using oneop::In;
using oneop::Out;

struct ThreeInterpolate {
  static void declare(oneop::Signature<ThreeInterpolate>& op) {
    op.input("features").shape("b c m").input("index", oneop::int64).shape("b n 3");
    op.input("weight").shape("b n 3").output("y").shape("b c n").batch("b c n");
  }

  template <class T, class Lane>
  ONEOP_FN void at(int64_t b, Lane c, int64_t n, In<T> features, In<int64_t> index, In<T> weight,
                   Out<T> y) const {
    y(b, c, n) = oneop::sum(
        3, [&](int64_t k) { return weight(b, n, k) * features.or_zero(b, c, index(b, n, k)); });
  }
};
ONEOP_REGISTER("three_interpolate", ThreeInterpolate);
