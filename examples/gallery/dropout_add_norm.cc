// The RMS norm of dropout(x) + residual, as between a transformer's layers. One seed gives one
// mask.
#include <oneop/oneop.h>

using oneop::RowIn;
using oneop::RowOut;

struct DropoutAddNorm {
  float p = 0.1F;

  static void declare(oneop::Signature<DropoutAddNorm>& op) {
    op.input("x").shape("... c").input("residual").shape("... c").input("weight").shape("c");
    op.input("seed", oneop::int64).shape("").output("y").shape("... c");
    op.attribute("p", &DropoutAddNorm::p).differentiable();
  }

  void check() const {
    if (!(p >= 0 && p <= 1)) oneop::reject("p", "0 to 1", p);
  }

  template <class T>
  ONEOP_FN void row(const oneop::Row& row, RowIn<T> x, RowIn<T> residual, RowIn<T> weight,
                    oneop::PerRowIn<int64_t> seed, RowOut<T> y) const {
    using C = decltype(oneop::detach(x[0]));
    const C gain = p < 1 ? 1 / (C(1) - p) : 0;
    const auto noise = oneop::Random(seed.get()).along(row);
    const auto sum = [&](auto i) {
      return oneop::where(noise[i] >= p, x[i] * gain, 0) + residual[i];
    };
    const auto squares = row.sum([&](auto i) { return sum(i) * sum(i); });
    const auto factor = oneop::rsqrt(squares / C(row.size()) + C(1e-6));
    row.each([&](auto i) { y[i] = sum(i) * factor * weight[i]; });
  }
};
ONEOP_REGISTER("dropout_add_norm", DropoutAddNorm);
