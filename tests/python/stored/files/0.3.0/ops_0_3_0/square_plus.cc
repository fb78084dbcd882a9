// A smooth ReLU: (x + sqrt(x * x + b)) / 2.
#include <oneop/oneop.h>

struct SquarePlus {
  float b = 4;

  static void declare(oneop::Signature<SquarePlus>& op) {
    op.input("x").output("y").attribute("b", &SquarePlus::b).doc("A smooth ReLU.");
    op.differentiable();
  }

  template <class T>
  ONEOP_FN T element(T x) const {
    return (x + oneop::sqrt(x * x + b)) / 2;
  }
};
ONEOP_REGISTER("square_plus", SquarePlus);
