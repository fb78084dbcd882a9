// RMS normalisation of the last axis: x * weight / sqrt(mean(x * x) + eps).
//
// The data may be half precision while the weight is float32.
#include <oneop/oneop.h>

using oneop::In;
using oneop::Out;
using oneop::Shape;

struct RmsNorm {
  using Types = oneop::Types<oneop::Half, oneop::BFloat16, float>;
  static constexpr int kInnerRank = 1;  // at() gets a whole row

  float eps = 1e-6F;

  static void declare(oneop::Signature<RmsNorm>& op) {
    op.input("x").input("weight", oneop::float32).autocast(oneop::Autocast::float32);
    op.output("y").output("scale", oneop::float32).auxiliary();
    op.attribute("eps", &RmsNorm::eps);
  }

  void shapes(const Shape& x, const Shape& weight, Shape& y, Shape& scale) const {
    weight.require_like({x[-1]}, "one value for each of x's last axis");
    y = scale = x;
    scale[-1] = 1;
  }

  template <class T>
  ONEOP_FN void at(const oneop::Index& row, In<T> x, In<float> weight, Out<T> y,
                   Out<float> scale) const {
    const int64_t length = x.size(-1);
    const T* in = x.data + x.offset(row);
    double squares = 0;  // a float would drift over a long row
    for (int64_t i = 0; i < length; ++i)
      squares += float(in[i * x.stride(-1)]) * float(in[i * x.stride(-1)]);
    const float factor = scale(row) =
        1 / oneop::sqrt(float(squares / double(oneop::max<int64_t>(length, 1))) + eps);
    T* out = y.data + y.offset(row);
    for (int64_t i = 0; i < length; ++i)
      out[i * y.stride(-1)] = float(in[i * x.stride(-1)]) * factor * weight(i);
  }
};
ONEOP_REGISTER("rms_norm", RmsNorm);

struct RmsNormBackward {
  using Types = RmsNorm::Types;

  static void declare(oneop::Signature<RmsNormBackward>& op) {
    op.backward_of("rms_norm").input("grad_y").input("x");
    op.input("weight", oneop::float32).input("scale", oneop::float32);
    op.output("grad_x").output("grad_weight", oneop::float32).zeroed();
  }

  void shapes(const Shape& grad_y, const Shape& x, const Shape& weight, const Shape& scale,
              Shape& grad_x, Shape& grad_weight) const {
    Shape expected_scale;
    RmsNorm{}.shapes(x, weight, grad_x, expected_scale);
    grad_y.require_like(x, "the shape of x");
    scale.require_like(expected_scale, "one value for each row of x");
    grad_weight = weight;
  }

  template <class T>
  void cpu(const oneop::Context& context, In<T> grad_y, In<T> x, In<float> weight, In<float> scale,
           Out<T> grad_x, Out<float> grad_weight) const {
    const int64_t length = x.size(-1);
    const int64_t rows = scale.count();
    const auto of = [](const auto& tensor, const oneop::Index& row) {
      return [data = tensor.data + tensor.offset(row),
              step = tensor.stride(-1)](int64_t i) -> auto& { return data[i * step]; };
    };
    // A gradient that nobody wants is absent.
    context.parallel_for(grad_x.present() ? rows : 0, 16, [&](int64_t begin, int64_t end) {
      for (int64_t number = begin; number < end; ++number) {
        const oneop::Index row = x.index(number, x.rank - 1);
        const auto upstream = of(grad_y, row);
        const auto in = of(x, row);
        const float factor = scale(row);
        double dot = 0;
        for (int64_t i = 0; i < length; ++i) dot += upstream(i) * weight(i) * in(i);
        const float pull = float(dot) * factor * factor / float(length);
        for (int64_t i = 0; i < length; ++i)
          of(grad_x, row)(i) = factor * (upstream(i) * weight(i) - in(i) * pull);
      }
    });
    // Each thread owns some columns and adds the rows in order, so the bits never vary.
    context.parallel_for(grad_weight.count(), 64, [&](int64_t begin, int64_t end) {
      for (int64_t number = 0; number < rows; ++number) {
        const oneop::Index row = x.index(number, x.rank - 1);
        const auto upstream = of(grad_y, row);
        const auto in = of(x, row);
        for (int64_t i = begin; i < end; ++i) grad_weight(i) += upstream(i) * in(i) * scale(row);
      }
    });
  }
};
ONEOP_REGISTER("rms_norm_backward", RmsNormBackward);
