// Softmax of the last axis, from an existing CUDA kernel. The reference serves the CPU.
#include <oneop/oneop.h>

void launch_softmax(const float* x, float* y, int64_t rows, int64_t length, void* stream);

struct Softmax {
  using Types = oneop::Types<float>;

  static void declare(oneop::Signature<Softmax>& op) { op.input("x").contiguous().output("y"); }

  void shapes(const oneop::Shape& x, oneop::Shape& y) const {
    x.require(x.rank() > 0, "at least one axis");
    y = x;
  }

  // oneop selects the device first, and checks the launch afterwards. The output is never empty.
  void cuda(const oneop::Context& context, oneop::In<float> x, oneop::Out<float> y) const {
    launch_softmax(x.data, y.data, x.count() / x.size(-1), x.size(-1), context.stream());
  }
};
ONEOP_REGISTER("softmax", Softmax);
