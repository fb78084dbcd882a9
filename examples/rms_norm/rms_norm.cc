// RMS normalisation of the last axis: x * weight / sqrt(mean(x * x) + eps).
//
// The data may be half precision while the weight is float32.
#include <oneop/oneop.h>

using oneop::Row;
using oneop::RowIn;
using oneop::RowOut;

struct RmsNorm {
  using Types = oneop::Types<oneop::Half, oneop::BFloat16, float>;

  float eps = 1e-6F;

  static void declare(oneop::Signature<RmsNorm>& op) {
    op.input("x").shape("... c");
    op.input("weight", oneop::float32).shape("c").autocast(oneop::Autocast::float32);
    op.output("y").shape("... c").differentiable();
    op.attribute("eps", &RmsNorm::eps).batch("...");
  }

  template <class T>
  ONEOP_FN void row(const Row& row, RowIn<T> x, RowIn<oneop::Tracked<float, T>> weight,
                    RowOut<T> y) const {
    const auto squares = row.sum([&](auto i) { return x[i] * x[i]; });
    const auto factor = oneop::rsqrt(squares / oneop::max(float(row.size()), 1.0F) + eps);
    row.each([&](auto i) { y[i] = x[i] * factor * weight[i]; });
  }
};
ONEOP_REGISTER("rms_norm", RmsNorm);
