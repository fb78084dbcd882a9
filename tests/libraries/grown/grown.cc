// Operators with appended arguments, a free string, sums, scratch arrays and mixed dtypes.
#include <oneop/oneop.h>

#include <string>

using oneop::In;
using oneop::Index;
using oneop::Out;
using oneop::Shape;
using oneop::Signature;

// Its first release was affine(x, scale).
struct Affine {
  float scale = 2;
  int shift = 0;

  static void declare(Signature<Affine>& op) {
    op.input("x").output("y").attribute("scale", &Affine::scale);
    op.input("bias").optional().appended().attribute("shift", &Affine::shift).appended();
  }
  void shapes(const Shape& x, const Shape& bias, Shape& y) const {
    if (bias.present()) bias.require_like(x, "the shape of x");
    y = x;
  }
  template <class T, class C = oneop::Compute<T>>
  ONEOP_FN void at(const Index& i, In<T> x, In<T> bias, Out<T> y) const {
    y(i) = C(x(i)) * C(scale) + C(shift) + (bias.present() ? C(bias(i)) : C(0));
  }
};
ONEOP_REGISTER("affine", Affine);

struct AddBytes {
  using Types = oneop::Types<float>;
  std::string text = "ab";

  static void declare(Signature<AddBytes>& op) {
    op.input("x").contiguous().output("y").attribute("text", &AddBytes::text);
  }
  void cpu(const oneop::Context& /*context*/, In<float> x, Out<float> y) const {
    float sum = 0;
    for (const char letter : text) sum += static_cast<float>(static_cast<unsigned char>(letter));
    for (int64_t i = 0; i < x.count(); ++i) y(y.index(i, y.rank)) = x.data[i] + sum;
  }
};
ONEOP_REGISTER("add_bytes", AddBytes);

// y[b, index[b, i]] += x[b, i], for each index that is inside.
struct Scatter {
  oneop::Extent size = 4;

  static void declare(Signature<Scatter>& op) {
    op.input("x").batch_axes("b").indexes().input("index", oneop::int64).batch_axes("b");
    op.output("y").batch_axes("b").attribute("size", &Scatter::size).onnx_type("AddUp");
  }
  void shapes(const Shape& x, const Shape& index, Shape& y) const {
    x.require(x.rank() == 2, "shape [B, N]");
    index.require_like(x, "the shape of x");
    oneop::require(size <= 1 << 20, "size", "at most 2^20", size);
    y = {x[0], size};
  }
  template <class T>
  ONEOP_FN void at(const Index& i, In<T> x, In<int64_t> index, oneop::SumOut<T> y) const {
    if (index(i) >= 0 && index(i) < y.size(1)) y(i[0], index(i)) += x(i);
  }
};
ONEOP_REGISTER("scatter", Scatter);

struct Weigh {
  float gain = 1;

  static void declare(Signature<Weigh>& op) {
    op.input("x").input("weight", oneop::Floating::named("W")).output("y");
    op.attribute("gain", &Weigh::gain).differentiable();
  }
  template <class T>
  ONEOP_FN T element(T x, T weight) const {
    return x * x * weight * T(gain);
  }
};
ONEOP_REGISTER("weigh", Weigh);

// Its shape depends on a plain int.
struct Head {
  int count = 1;

  static void declare(Signature<Head>& op) {
    op.input("x").output("y").attribute("count", &Head::count);
  }
  void check() const {
    if (count < 0) oneop::reject("count", "0 or more", count);
  }
  void shapes(const Shape& x, Shape& y) const {
    x.require(x.rank() == 1, "one axis");
    y = {oneop::min(x[0], oneop::Extent(count))};
  }
  template <class T>
  ONEOP_FN void at(const Index& i, In<T> x, Out<T> y) const {
    y(i) = x(i);
  }
};
ONEOP_REGISTER("head", Head);

// Its shape depends on one value of a plain int.
struct Unpack {
  using Types = oneop::Types<float>;
  int bits = 8;

  static void declare(Signature<Unpack>& op) {
    op.input("x").output("y").attribute("bits", &Unpack::bits);
  }
  void shapes(const Shape& x, Shape& y) const {
    x.require(x.rank() == 1, "one axis");
    y = {bits == 4 ? x[0] * 2 : x[0]};
  }
  ONEOP_FN void at(const Index& i, In<float> x, Out<float> y) const {
    y(i) = x(i[0] % x.size(0)) * static_cast<float>(bits);
  }
};
ONEOP_REGISTER("unpack", Unpack);

struct Scale {
  float factor = 2;

  static void declare(Signature<Scale>& op) {
    op.input("x").mutated().attribute("factor", &Scale::factor);
  }
  template <class T>
  ONEOP_FN T element(T x) const {
    return x * T(factor);
  }
};
ONEOP_REGISTER("scale_", Scale);

// Its check() refuses most simple numbers.
struct Between {
  float low = 0, high = 0;

  static void declare(Signature<Between>& op) {
    op.input("x").output("y");
    op.attribute("low", &Between::low).required().attribute("high", &Between::high).required();
  }
  void check() const {
    if (!(low < high)) oneop::reject("low", "less than high", low);
    if (!(high < 1)) oneop::reject("high", "less than 1", high);
  }
  template <class T>
  ONEOP_FN T element(T x) const {
    return oneop::min(oneop::max(x, T(low)), T(high));
  }
};
ONEOP_REGISTER("between", Between);
