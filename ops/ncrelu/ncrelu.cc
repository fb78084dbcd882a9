// Negative concatenated ReLU: max(x, 0) and min(x, 0), joined along one axis.
#include <oneop/oneop.h>

namespace oneop::ops {

// The comparisons are written so that NaN passes into both halves, as it does through relu.
struct Split {
  template <class T>
  ONEOP_FN Values<T, 2> operator()(const Values<T, 1>& in) const {
    const Compute<T> x = in[0];
    return {{x < 0 ? T{} : in[0], x > 0 ? T{} : in[0]}};
  }
};

struct Join {
  template <class T>
  ONEOP_FN Values<T, 1> operator()(const Values<T, 3>& in) const {
    const Compute<T> x = in[0];
    const Compute<T> positive = in[1];
    const Compute<T> negative = in[2];
    return {{T((x <= 0 ? 0 : positive) + (x >= 0 ? 0 : negative))}};
  }
};

struct NCReLU {
  int64_t dim = 1;

  static void declare(Signature<NCReLU>& op) {
    op.input("x").output("y").attribute("dim", &NCReLU::dim).onnx_type("NCReLU").capturable();
    op.doc("Joins max(x, 0) and min(x, 0) along `dim`, which doubles.");
  }

  void shapes(const Shape& x, Shape& y) const {
    const int axis = x.axis(dim, "dim");
    y = x;
    y[axis] = x[axis] * 2;
  }

  template <class T>
  void run(const Context& context, In<T> x, Out<T> y) const {
    const int axis = static_cast<int>(dim);
    const int64_t half = x.size(axis);
    map<T>(context, {y.narrow(axis, 0, half), y.narrow(axis, half, half)}, {x}, Split{});
  }
};

struct NCReLUBackward {
  int64_t dim = 1;

  static void declare(Signature<NCReLUBackward>& op) {
    op.backward_of("ncrelu").input("grad_y").input("x").output("grad_x");
    op.attribute("dim", &NCReLUBackward::dim).capturable();
  }

  void shapes(const Shape& grad_y, const Shape& x, Shape& grad_x) const {
    Shape y;
    NCReLU{dim}.shapes(x, y);
    grad_y.require_like(y, "the shape of the output");
    grad_x = x;
  }

  template <class T>
  void run(const Context& context, In<T> grad_y, In<T> x, Out<T> grad_x) const {
    const int axis = static_cast<int>(dim);
    const int64_t half = x.size(axis);
    map<T>(context, {grad_x}, {x, grad_y.narrow(axis, 0, half), grad_y.narrow(axis, half, half)},
           Join{});
  }
};

ONEOP_REGISTER("ncrelu", NCReLU);
ONEOP_REGISTER("ncrelu_backward", NCReLUBackward);

}  // namespace oneop::ops
