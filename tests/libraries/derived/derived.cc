// Operators whose gradients come from dual numbers. None has a reference.
#include <oneop/oneop.h>

#include <algorithm>

using oneop::Signature;

// Each function of math.h.
template <int kWhich>
struct Function {
  using Types = oneop::Types<float, double>;

  static void declare(Signature<Function>& op) {
    op.input("a").input("b").output("y").differentiable();
  }

  template <class T>
  ONEOP_FN T element(T a, T b) const {
    using namespace oneop;  // NOLINT(*-using-namespace)
    if constexpr (kWhich == 0) return exp(a) * exp2(b) + expm1(a * b) - tanh(a) * erf(b);
    if constexpr (kWhich == 1) return log(a) * log2(b) + log1p(a * b) + sqrt(a) * rsqrt(b);
    if constexpr (kWhich == 2) return sin(a) * cos(b) + atan2(a, b) + sigmoid(a) / softplus(b);
    if constexpr (kWhich == 3) return pow(a, b);
    if constexpr (kWhich == 4) {
      T sum = fma(a, b, 2) * (b > -1) + abs(a) * floor(b) - ceil(a);
      sum *= clamp(a, -1, 1) + max(b, 0) + std::min(a, b);
      return sum + std::numeric_limits<T>::max_exponent;
    }
  }
};
ONEOP_REGISTER("exponentials", Function<0>);
ONEOP_REGISTER("logarithms", Function<1>);
ONEOP_REGISTER("angles", Function<2>);
ONEOP_REGISTER("power", Function<3>);
ONEOP_REGISTER("pieces", Function<4>);

// Three inputs, attributes, and branches that would give NaN if they were taken.
struct Guarded {
  float gain = 2;
  bool negate = false;

  static void declare(Signature<Guarded>& op) {
    op.differentiable().input("x").input("scale").input("shift").output("y");
    op.attribute("gain", &Guarded::gain).attribute("negate", &Guarded::negate);
  }

  template <class T>
  ONEOP_FN T element(T x, T scale, T shift) const {
    const T root = oneop::sqrt(oneop::max(x, 0));
    const T y = (x > 0 ? oneop::log(x) : x) * scale * gain + root + shift * shift;
    return negate ? -y : y;
  }
};
ONEOP_REGISTER("guarded", Guarded);
