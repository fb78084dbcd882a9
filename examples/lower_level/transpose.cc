// Transposes a matrix. The GPU goes through shared memory, so that neighbours read and write
// neighbouring elements.
#include <oneop/oneop.h>

using oneop::In;
using oneop::Out;

template <class T>
struct TransposeTile {
  static constexpr int kSide = 16;  // a thread for each element
  using Shared = T[kSide][kSide + 1];

  In<T> x;
  Out<T> y;

  ONEOP_FN int64_t across() const { return oneop::ceil_div(x.size(1), kSide); }

  ONEOP_FN void operator()(const oneop::cuda::Block& block, Shared& tile) const {
    const int64_t top = block.index / across() * kSide, left = block.index % across() * kSide;
    block.step([&](int thread) {
      const int i = thread / kSide, j = thread % kSide;
      if (x.contains(top + i, left + j)) tile[i][j] = x(top + i, left + j);
    });
    block.each([&](int thread) {
      const int j = thread / kSide, i = thread % kSide;
      if (y.contains(left + j, top + i)) y(left + j, top + i) = tile[i][j];
    });
  }
};

struct Transpose {
  static void declare(oneop::Signature<Transpose>& op) {
    op.input("x").shape("i j").output("y").shape("j i");
  }

#if ONEOP_CUDA_KERNELS
  template <class T>
  void cuda(const oneop::Context& context, In<T> x, Out<T> y) const {
    const TransposeTile<T> body{x, y};
    oneop::cuda::launch(context, oneop::ceil_div(x.size(0), body.kSide) * body.across(), body);
  }
#endif

  template <class T, class Lane>
  ONEOP_FN void at(int64_t j, Lane i, In<T> x, Out<T> y) const {
    y(j, i) = x(i, j);
  }
};
ONEOP_REGISTER("transpose", Transpose);
