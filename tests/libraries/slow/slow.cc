// Formulas whose loops do not vectorise, each for its own reason, and two whose loops do.
#include <oneop/oneop.h>

struct Unary {
  using Types = oneop::Types<float, double>;

  template <class Op>
  static void declare(oneop::Signature<Op>& op) {
    op.input("x").output("y");
  }
};

struct Standard : Unary {
  template <class T>
  ONEOP_FN T element(T x) const {
    return x * std::erf(x);  // the C library's
  }
};
ONEOP_REGISTER("standard", Standard);

struct Widened : Unary {
  template <class T>
  ONEOP_FN T element(T x) const {
    return T(oneop::tanh(x * 0.3));  // a double constant
  }
};
ONEOP_REGISTER("widened", Widened);

struct Searching : Unary {
  template <class T>
  ONEOP_FN T element(T x) const {
    while (x > 1 && x < 100) x /= 2;  // as many rounds as the data asks
    return x;
  }
};
ONEOP_REGISTER("searching", Searching);

struct Quick : Unary {
  template <class T>
  ONEOP_FN T element(T x) const {
    return x > 0 ? oneop::sin(x) : oneop::erf(x);
  }
};
ONEOP_REGISTER("quick", Quick);

struct QuickByIndex : Unary {
  template <class T>
  ONEOP_FN void at(const oneop::Index& i, oneop::In<T> x, oneop::Out<T> y) const {
    y(i) = x(i) * oneop::sigmoid(x(i));
  }
};
ONEOP_REGISTER("quick_by_index", QuickByIndex);
