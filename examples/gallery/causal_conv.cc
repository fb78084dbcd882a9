// A causal convolution of each channel over time, then SiLU, as in Mamba.
#include <oneop/oneop.h>

using oneop::In;
using oneop::Out;

struct CausalConv {
  static void declare(oneop::Signature<CausalConv>& op) {
    op.input("x").shape("b d t").input("weight").shape("d k").input("bias").shape("d");
    op.output("y").shape("b d t").batch("b d").differentiable();
  }

  template <class T, class Lane>
  ONEOP_FN void at(int64_t b, int64_t d, Lane t, In<T> x, In<T> weight, In<T> bias,
                   Out<T> y) const {
    const int64_t taps = weight.size(1);
    const auto z = bias(d) + oneop::sum(taps, [&](int64_t k) {
                     return weight(d, k) * x.or_zero(b, d, t - taps + 1 + k);
                   });
    y(b, d, t) = z * oneop::sigmoid(z);
  }
};
ONEOP_REGISTER("causal_conv", CausalConv);
