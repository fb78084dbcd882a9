// NCReLU in oneop, for the CPU and CUDA. ../before is the same as a PyTorch extension.
#include <oneop/oneop.h>

struct NCReLU {
  static void declare(oneop::Signature<NCReLU>& op) {
    op.input("x").indexes().output("y").onnx_type("NCReLU");
  }

  void shapes(const oneop::Shape& x, oneop::Shape& y) const {
    x.require(x.rank() == 4, "shape [N, C, H, W]");
    y = {x[0], x[1] * 2, x[2], x[3]};
  }

  template <class T>
  ONEOP_FN void at(const oneop::Index& i, oneop::In<T> x, oneop::Out<T> y) const {
    y(i) = x(i) < 0 ? T{} : x(i);
    y(i[0], i[1] + x.size(1), i[2], i[3]) = x(i) > 0 ? T{} : x(i);
  }
};
ONEOP_REGISTER("ncrelu", NCReLU);
