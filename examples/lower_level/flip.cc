// Reverses a vector, with for_each.
#include <oneop/oneop.h>

using oneop::In;
using oneop::Out;

struct Flip {
  static void declare(oneop::Signature<Flip>& op) {
    op.input("x").shape("n").output("y").shape("n");
  }

  template <class T>
  struct Step {
    In<T> x;
    Out<T> y;

    ONEOP_FN void operator()(int64_t i) const { y(i) = x(x.size(0) - 1 - i); }
  };

  template <class T>
  void run(const oneop::Context& context, In<T> x, Out<T> y) const {
    oneop::for_each(context, y.count(), 16384, Step<T>{x, y});
  }
};
ONEOP_REGISTER("flip", Flip);
