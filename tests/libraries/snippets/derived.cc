// A sound kernel with a derived gradient, into which test_mistakes.py writes mistakes.
#include <oneop/oneop.h>

using oneop::In;
using oneop::Out;

struct Squares {
  using Types = oneop::Types<float>;

  static void declare(oneop::Signature<Squares>& op) {
    op.input("x").shape("n").input("weight").shape("k").output("y").shape("n").differentiable();
  }

  template <class T, class Lane>
  ONEOP_FN void at(Lane i, In<T> x, In<T> weight, Out<T> y) const {
    oneop::Varying<T, Lane> total = 0;
    for (int64_t k = 0; k < weight.size(0); ++k) {
      const auto a = x(i) * weight(k);
      total += a * a;
    }
    y(i) = total;
  }
};
ONEOP_REGISTER("squares", Squares);
