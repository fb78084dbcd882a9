// What a library must do alike on every platform, and whichever compiler has built it.
#include <oneop/oneop.h>

#include "../pools/count_threads.cc"  // NOLINT(bugprone-suspicious-include)

using oneop::In;
using oneop::Out;

// Its bits show whether the elementary functions have kept their fused multiply-adds.
struct Wave {
  static void declare(oneop::Signature<Wave>& op) { op.input("x").output("y").differentiable(); }

  template <class T>
  ONEOP_FN T element(T x) const {
    return oneop::tanh(x) * oneop::exp(-x * x) + oneop::sin(x);
  }
};
ONEOP_REGISTER("wave", Wave);

struct Smooth {
  static void declare(oneop::Signature<Smooth>& op) {
    op.input("x").shape("b t").input("taps").shape("k").output("y").shape("b t").batch("b");
  }

  template <class T, class Lane>
  ONEOP_FN void at(int64_t b, Lane t, In<T> x, In<T> taps, Out<T> y) const {
    const auto term = [&](int64_t k) { return taps(k) * x.or_zero(b, t - k); };
    y(b, t) = oneop::sigmoid(oneop::sum(taps.size(0), term));
  }
};
ONEOP_REGISTER("smooth", Smooth);

struct AddInto {
  using Types = oneop::Types<float>;

  static void declare(oneop::Signature<AddInto>& op) {
    op.input("total").shape("n").mutated().input("x").shape("n").nondeterministic(ONEOP_CPU);
  }

  void cpu(const oneop::Context& /*context*/, Out<float> total, In<float> x) const {
    for (int64_t i = 0; i < x.size(0); ++i) total(i) += x(i);
  }
};
ONEOP_REGISTER("add_into", AddInto);
