// Formulas with sums along each row.
#include <oneop/oneop.h>

using oneop::Row;
using oneop::RowIn;
using oneop::RowOut;
using oneop::Shape;

struct RmsNorm {
  static void declare(oneop::Signature<RmsNorm>& op) { op.input("x").input("weight").output("y"); }
  void shapes(const Shape& x, const Shape& weight, Shape& y) const {
    weight.require_like({x[-1]}, "one value for each column");
    y = x;
  }
  template <class T>
  ONEOP_FN void row(const Row& row, RowIn<T> x, RowIn<T> weight, RowOut<T> y) const {
    const auto squares = row.sum([&](auto i) { return x[i] * x[i]; });
    const auto scale = oneop::rsqrt(squares / row.size() + 1e-6F);
    row.each([&](auto i) { y[i] = x[i] * scale * weight[i]; });
  }
};
ONEOP_REGISTER("rms_norm", RmsNorm);

struct LayerNorm {
  static void declare(oneop::Signature<LayerNorm>& op) {
    op.input("x").input("weight").input("bias").output("y").differentiable();
  }
  void shapes(const Shape& x, const Shape& weight, const Shape& bias, Shape& y) const {
    RmsNorm{}.shapes(x, weight, y);
    bias.require_like(weight, "the shape of weight");
  }
  template <class T>
  ONEOP_FN void row(const Row& row, RowIn<T> x, RowIn<T> weight, RowIn<T> bias, RowOut<T> y) const {
    const auto mean = row.sum([&](auto i) { return x[i]; }) / row.size();
    const auto squares = row.sum([&](auto i) { return (x[i] - mean) * (x[i] - mean); });
    const auto scale = oneop::rsqrt(squares / row.size() + 1e-5F);
    row.each([&](auto i) { y[i] = (x[i] - mean) * scale * weight[i] + bias[i]; });
  }
};
ONEOP_REGISTER("layer_norm", LayerNorm);

struct Softmax {
  static void declare(oneop::Signature<Softmax>& op) { op.input("x").output("y"); }
  void shapes(const Shape& x, Shape& y) const {
    x.require(x.rank() > 0, "at least one axis");
    y = x;
  }
  template <class T>
  ONEOP_FN void row(const Row& row, RowIn<T> x, RowOut<T> y) const {
    const auto largest = row.max([&](auto i) { return x[i]; });
    row.each([&](auto i) { y[i] = oneop::exp(x[i] - largest); });
    const auto scale = 1 / row.sum([&](auto i) { return y[i]; });
    row.each([&](auto i) { y[i] *= scale; });
  }
};
ONEOP_REGISTER("softmax", Softmax);
