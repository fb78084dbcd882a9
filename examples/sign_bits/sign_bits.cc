// Turns embeddings of shape [N, D] into binary codes of shape [N, ceil(D / 8)]. Bit k of byte j is
// set where value 8 j + k is positive.
#include <oneop/oneop.h>

ONEOP_DECLARE_SIMD(void pack_signs(const float* values, int64_t count, uint8_t* bytes))

struct SignBits {
  using Types = oneop::Types<float>;

  static void declare(oneop::Signature<SignBits>& op) {
    op.input("x").contiguous().batch_axes("b");
    op.output("bits", oneop::Types<uint8_t>::named("B")).batch_axes("b");
  }

  void shapes(const oneop::Shape& x, oneop::Shape& bits) const {
    x.require(x.rank() == 2, "shape [N, D]");
    bits = {x[0], ceil_div(x[1], 8)};
  }

  void cpu(const oneop::Context& context, oneop::In<float> x, oneop::Out<uint8_t> bits) const {
    const auto pack = ONEOP_CHOOSE_SIMD(pack_signs);
    const int64_t rows_in_a_task = 1 + 65536 / x.size(1);
    context.parallel_for(x.size(0), rows_in_a_task, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) pack(&x(row, 0), x.size(1), &bits(row, 0));
    });
  }
};
ONEOP_REGISTER("sign_bits", SignBits);
