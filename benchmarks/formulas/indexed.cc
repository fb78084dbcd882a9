// Formulas that read their inputs by index.
#include <oneop/oneop.h>

using oneop::In;
using oneop::Out;
using oneop::Shape;

// The first half of each row gates the second.
struct SiluAndMultiply {
  static void declare(oneop::Signature<SiluAndMultiply>& op) { op.input("x").output("y"); }
  void shapes(const Shape& x, Shape& y) const {
    x.require(x.rank() == 2, "shape [N, 2D]");
    y = {x[0], floor_div(x[1], 2)};
  }
  template <class T, class Lane>
  ONEOP_FN void at(int64_t n, Lane d, In<T> x, Out<T> y) const {
    const auto gate = x(n, d);
    y(n, d) = gate * oneop::sigmoid(gate) * x(n, d + y.size(1));
  }
};
ONEOP_REGISTER("silu_and_multiply", SiluAndMultiply);
