// Kernels in which precisions, dtypes or lengths meet.
#include <oneop/oneop.h>

using oneop::Signature;

// Bare constants, without whose precision these overflow or divide by zero, and roots on a bound.
template <int kWhich>
struct Edge {
  using Types = oneop::Types<float>;

  static void declare(Signature<Edge>& op) { op.input("x").output("y").differentiable(); }

  template <class T>
  ONEOP_FN T element(T x) const {
    using namespace oneop;  // NOLINT(*-using-namespace)
    if constexpr (kWhich == 0) return -log(1 - clamp(x, 1e-12, 1 - 1e-12));
    if constexpr (kWhich == 1) return 0.5 * log(1.0 + exp(2.0 * x));
    if constexpr (kWhich == 2) return sqrt(max(x, 0));
    if constexpr (kWhich == 3) return sqrt(clamp(1 - x * x, 0, 1));
  }
};
ONEOP_REGISTER("surprise", Edge<0>);
ONEOP_REGISTER("soft", Edge<1>);
ONEOP_REGISTER("root", Edge<2>);
ONEOP_REGISTER("arc", Edge<3>);

// Inputs that are not floating, and an attribute that comes after the backward operator's `wanted`.
struct Times {
  using Types = oneop::Types<oneop::Half, float>;
  int gain = 1;

  static void declare(Signature<Times>& op) {
    op.input("x").input("count", oneop::Types<uint8_t, int32_t, int64_t>::named("I")).output("y");
    op.attribute("gain", &Times::gain).appended().differentiable();
  }

  template <class T>
  ONEOP_FN T element(T x, T count) const {
    return x * count * gain;
  }
};
ONEOP_REGISTER("times", Times);

// No tensor has the dtype variable T.
struct Next {
  static void declare(Signature<Next>& op) {
    op.input("x", oneop::float64).output("y", oneop::float64);
  }

  template <class T>
  ONEOP_FN T element(T x) const {
    return x + 1;
  }
};
ONEOP_REGISTER("next", Next);

// A second dtype variable, which may be wider than T.
template <class... Ts>
struct Blend {
  using Types = oneop::Types<Ts...>;

  static void declare(Signature<Blend>& op) {
    constexpr auto kOther = oneop::Types<float, double>::named("W");
    op.input("x").input("w", kOther).output("y", kOther).differentiable();
  }

  template <class T>
  ONEOP_FN T element(T x, T w) const {
    return x + w * w;
  }
};
ONEOP_REGISTER("blend", Blend<float, double>);
ONEOP_REGISTER("narrow_blend", Blend<float>);

// With no shape rule to say how long a row of the weight is.
struct Weigh {
  using Types = oneop::Types<float>;

  static void declare(Signature<Weigh>& op) { op.input("x").input("weight").output("y"); }

  ONEOP_FN void row(const oneop::Row& row, oneop::RowIn<float> x, oneop::RowIn<float> weight,
                    oneop::RowOut<float> y) const {
    row.each([&](auto i) { y[i] = x[i] * weight[i]; });
  }
};
ONEOP_REGISTER("weigh", Weigh);

// Outputs of dtypes that OpenVINO replaces.
struct Grade {
  using Types = oneop::Types<float>;

  static void declare(Signature<Grade>& op) {
    op.input("x").output("positive", oneop::Types<bool>::named("B")).output("whole", oneop::int64);
  }

  ONEOP_FN void at(const oneop::Index& i, oneop::In<float> x, oneop::Out<bool> positive,
                   oneop::Out<int64_t> whole) const {
    positive(i) = x(i) > 0;
    whole(i) = static_cast<int64_t>(x(i));
  }
};
ONEOP_REGISTER("grade", Grade);

// Two inputs that are changed in place.
struct Swap {
  using Types = oneop::Types<float, double>;

  static void declare(Signature<Swap>& op) { op.input("a").mutated().input("b").mutated(); }

  void shapes(oneop::Shape& a, oneop::Shape& b) const { b.require_like(a, "the shape of a"); }

  template <class T>
  ONEOP_FN void at(const oneop::Index& i, oneop::Out<T> a, oneop::Out<T> b) const {
    const T held = a(i);
    a(i) = b(i);
    b(i) = held;
  }
};
ONEOP_REGISTER("swap", Swap);
