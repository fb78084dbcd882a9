// The recurrence h = a * h + (1 - a) * x over time, where a = sigmoid(gate), as in minGRU.
#include <oneop/oneop.h>

using oneop::In;
using oneop::Out;

struct GatedRecurrence {
  static void declare(oneop::Signature<GatedRecurrence>& op) {
    op.input("x").shape("b t c").input("gate").shape("b t c").input("state").shape("b c");
    op.output("y").shape("b t c").batch("b c").over("b c").differentiable();
  }

  template <class T, class Lane>
  ONEOP_FN void at(int64_t b, Lane c, In<T> x, In<T> gate, In<T> state, Out<T> y) const {
    oneop::scan(x, x.size(1), state(b, c), [&](int64_t t, auto h) {
      const auto a = oneop::sigmoid(gate(b, t, c));
      const auto next = a * h + (1 - a) * x(b, t, c);
      y(b, t, c) = next;
      return next;
    });
  }
};
ONEOP_REGISTER("gated_recurrence", GatedRecurrence);
