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
    op.output("y").shape("... c").output("scale", oneop::float32).shape("... 1").auxiliary();
    op.attribute("eps", &RmsNorm::eps).batch("...");
  }

  template <class T>
  ONEOP_FN void row(const Row& row, RowIn<T> x, RowIn<float> weight, RowOut<T> y,
                    oneop::PerRowOut<float> scale) const {
    const float squares = row.sum([&](auto i) { return x[i] * x[i]; });
    const float factor = oneop::rsqrt(squares / oneop::max(float(row.size()), 1.0F) + eps);
    row.each([&](auto i) { y[i] = x[i] * factor * weight[i]; });
    scale.set(factor);
  }
};
ONEOP_REGISTER("rms_norm", RmsNorm);

struct RmsNormBackward {
  using Types = RmsNorm::Types;

  static void declare(oneop::Signature<RmsNormBackward>& op) {
    op.backward_of("rms_norm").input("grad_y").input("x");
    op.input("weight", oneop::float32).input("scale", oneop::float32);
    op.output("grad_x").output("grad_weight", oneop::float32);
  }

  // A gradient that nobody wants is absent.
  template <class T>
  ONEOP_FN void row(const Row& row, RowIn<T> grad_y, RowIn<T> x, RowIn<float> weight,
                    oneop::PerRowIn<float> scale, RowOut<T> grad_x,
                    oneop::SumOfRows<float> grad_weight) const {
    const float factor = scale.get();
    if (grad_x.present()) {
      const float dot = row.sum([&](auto i) { return grad_y[i] * weight[i] * x[i]; });
      const float pull = dot * factor * factor / float(row.size());
      row.each([&](auto i) { grad_x[i] = factor * (grad_y[i] * weight[i] - x[i] * pull); });
    }
    if (grad_weight.present()) {
      row.each([&](auto i) { grad_weight.add(i, grad_y[i] * x[i] * factor); });
    }
  }
};
ONEOP_REGISTER("rms_norm_backward", RmsNormBackward);
