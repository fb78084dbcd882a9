// Element-wise formulas, written as an author would write them, with derived gradients.
#include <oneop/oneop.h>

// Declares an operator with these inputs and one output.
template <class Op>
void takes(oneop::Signature<Op>& op, std::initializer_list<const char*> inputs) {
  for (const char* input : inputs) op.input(input);
  op.output("y").differentiable();
}

struct SquarePlus {
  float b = 4;
  static void declare(oneop::Signature<SquarePlus>& op) {
    op.input("x").output("y").attribute("b", &SquarePlus::b).differentiable();
  }
  template <class T>
  ONEOP_FN T element(T x) const {
    return (x + oneop::sqrt(x * x + b)) / 2;
  }
};
ONEOP_REGISTER("square_plus", SquarePlus);

struct SwiGlu {
  static void declare(oneop::Signature<SwiGlu>& op) { takes(op, {"gate", "up"}); }
  template <class T>
  ONEOP_FN T element(T gate, T up) const {
    return gate * oneop::sigmoid(gate) * up;
  }
};
ONEOP_REGISTER("swiglu", SwiGlu);

struct Gelu {
  static void declare(oneop::Signature<Gelu>& op) { takes(op, {"x"}); }
  template <class T>
  ONEOP_FN T element(T x) const {
    return x * (1 + oneop::erf(x * T(0.7071067811865476))) / 2;
  }
};
ONEOP_REGISTER("gelu", Gelu);

struct GeGlu {
  static void declare(oneop::Signature<GeGlu>& op) { takes(op, {"gate", "up"}); }
  template <class T>
  ONEOP_FN T element(T gate, T up) const {
    const T inner = T(0.7978845608028654) * (gate + T(0.044715) * oneop::pow(gate, 3));
    return gate * (1 + oneop::tanh(inner)) / 2 * up;
  }
};
ONEOP_REGISTER("geglu", GeGlu);

struct Softplus {
  static void declare(oneop::Signature<Softplus>& op) { takes(op, {"x"}); }
  template <class T>
  ONEOP_FN T element(T x) const {
    if (x > 20) return x;
    return oneop::log1p(oneop::exp(x));
  }
};
ONEOP_REGISTER("softplus", Softplus);

struct Snake {
  static void declare(oneop::Signature<Snake>& op) { takes(op, {"x"}); }
  template <class T>
  ONEOP_FN T element(T x) const {
    const T wave = oneop::sin(x);
    return x + wave * wave;
  }
};
ONEOP_REGISTER("snake", Snake);

struct Mish {
  static void declare(oneop::Signature<Mish>& op) { takes(op, {"x"}); }
  template <class T>
  ONEOP_FN T element(T x) const {
    return x * oneop::tanh(oneop::softplus(x));
  }
};
ONEOP_REGISTER("mish", Mish);

struct Elu {
  static void declare(oneop::Signature<Elu>& op) { takes(op, {"x"}); }
  template <class T>
  ONEOP_FN T element(T x) const {
    return x > 0 ? x : oneop::expm1(x);
  }
};
ONEOP_REGISTER("elu", Elu);

struct Huber {
  static void declare(oneop::Signature<Huber>& op) { takes(op, {"x", "target"}); }
  template <class T>
  ONEOP_FN T element(T x, T target) const {
    const T error = oneop::abs(x - target);
    return error < 1 ? error * error / 2 : error - T(0.5);
  }
};
ONEOP_REGISTER("huber", Huber);

struct Focal {
  static void declare(oneop::Signature<Focal>& op) { takes(op, {"logit", "target"}); }
  template <class T>
  ONEOP_FN T element(T logit, T target) const {
    const T p = oneop::sigmoid(logit);
    const T miss = oneop::abs(target - p);
    return (oneop::softplus(logit) - logit * target) * oneop::pow(miss, T(1.5));
  }
};
ONEOP_REGISTER("focal", Focal);

struct Phase {
  static void declare(oneop::Signature<Phase>& op) { takes(op, {"real", "imaginary"}); }
  template <class T>
  ONEOP_FN T element(T real, T imaginary) const {
    return oneop::atan2(imaginary, real) * oneop::log(1 + real * real + imaginary * imaginary);
  }
};
ONEOP_REGISTER("phase", Phase);

struct DynamicTanh {
  static void declare(oneop::Signature<DynamicTanh>& op) { takes(op, {"x", "weight", "bias"}); }
  template <class T>
  ONEOP_FN T element(T x, T weight, T bias) const {
    return weight * oneop::tanh(x / 2) + bias;
  }
};
ONEOP_REGISTER("dynamic_tanh", DynamicTanh);
