// A sound kernel with lanes and no gradient, into which test_mistakes.py writes mistakes.
#include <oneop/oneop.h>

using oneop::In;
using oneop::Out;

struct Recurrence {
  static void declare(oneop::Signature<Recurrence>& op) {
    op.input("x").shape("b t c").input("gate").shape("b t c").input("state").shape("b c");
    op.output("y").shape("b t c").over("b c");
  }

  template <class T, class Lane>
  ONEOP_FN void at(int64_t b, Lane c, In<T> x, In<T> gate, In<T> state, Out<T> y) const {
    auto h = state(b, c);
    for (int64_t t = 0; t < x.size(1); ++t) {
      const auto a = oneop::sigmoid(gate(b, t, c));
      h = a * h + (1 - a) * x(b, t, c);
      y(b, t, c) = h;
    }
  }
};
ONEOP_REGISTER("recurrence", Recurrence);
