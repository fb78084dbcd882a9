// Each operator should double its input, and each has one planted fault.
#include <oneop/oneop.h>

#include <csignal>

using oneop::Context;
using oneop::In;
using oneop::Out;
using oneop::Shape;

enum class Fault { shape, gradient, unwritten, overrun, strides, input, crash };

template <Fault kFault>
struct Twice {
  using Types = oneop::Types<float>;

  static void declare(oneop::Signature<Twice>& op) { op.input("x").output("y"); }

  void shapes(const Shape& x, Shape& y) const {
    x.require(x.rank() == 1, "shape [N]");
    y = {kFault == Fault::shape ? min(x[0], 50) : x[0]};
  }

  void cpu(const Context& /*context*/, In<float> x, Out<float> y) const {
    const int64_t count = y.count();
    if (kFault == Fault::crash && count > 2) std::raise(SIGSEGV);
    for (int64_t i = 0; i < count; ++i) {
      if (kFault == Fault::unwritten && i == 64) continue;
      y(i) = 2 * (kFault == Fault::strides ? x.data[i] : x(i));
    }
    if (kFault == Fault::overrun) y(count) = 0;
    if (kFault == Fault::input) const_cast<float&>(x(0)) = 7;
  }
};

struct Thrice {
  static void declare(oneop::Signature<Thrice>& op) {
    op.backward_of("wrong_gradient").input("grad_y").output("grad_x");
  }
  ONEOP_FN float element(float grad_y) const { return 3 * grad_y; }
  using Types = oneop::Types<float>;
};

// Its backward operator leaves one input's gradient to the reference.
struct TwicePlus {
  using Types = oneop::Types<float>;

  static void declare(oneop::Signature<TwicePlus>& op) { op.input("x").input("z").output("y"); }
  void shapes(const Shape& x, const Shape& z, Shape& y) const {
    x.require(x.rank() == 1, "shape [N]");
    z.require_like(x, "the shape of x");
    y = x;
  }
  ONEOP_FN float element(float x, float z) const { return 2 * x + z; }
};

struct ThriceInPart : Thrice {
  static void declare(oneop::Signature<ThriceInPart>& op) {
    op.backward_of("wrong_in_part").input("grad_y").output("grad_x");
  }
};

// It declares a batch axis, and then reads the first item for every other.
struct Tangled {
  using Types = oneop::Types<float>;
  static void declare(oneop::Signature<Tangled>& op) {
    op.input("x").batch_axes("b").output("y").batch_axes("b");
  }
  void shapes(const Shape& x, Shape& y) const {
    x.require(x.rank() == 2, "shape [B, N]");
    y = x;
  }
  ONEOP_FN void at(const oneop::Index& i, oneop::In<float> x, oneop::Out<float> y) const {
    y(i) = x(0, i[1]);
  }
};

ONEOP_REGISTER("tangled", Tangled);
ONEOP_REGISTER("wrong_in_part", TwicePlus);
ONEOP_REGISTER("wrong_in_part_backward", ThriceInPart);
ONEOP_REGISTER("bad_reference", Twice<Fault::gradient>);
ONEOP_REGISTER("wrong_shape", Twice<Fault::shape>);
ONEOP_REGISTER("wrong_gradient", Twice<Fault::gradient>);
ONEOP_REGISTER("wrong_gradient_backward", Thrice);
ONEOP_REGISTER("unwritten", Twice<Fault::unwritten>);
ONEOP_REGISTER("overrun", Twice<Fault::overrun>);
ONEOP_REGISTER("ignores_strides", Twice<Fault::strides>);
ONEOP_REGISTER("changes_input", Twice<Fault::input>);
ONEOP_REGISTER("crashes", Twice<Fault::crash>);
