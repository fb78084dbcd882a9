// The sum of each row, and the sum of its squares, in one pass with Lanes.
#include <oneop/oneop.h>

using oneop::In;
using oneop::Out;

struct Moments {
  static void declare(oneop::Signature<Moments>& op) {
    op.input("x").shape("n c").output("y").shape("n 2").batch("n").over("n");
  }

  template <class T, class C = oneop::Compute<T>>
  ONEOP_FN void at(const oneop::Lanes& lanes, In<T> x, Out<T> y) const {
    const int64_t n = lanes.index[0];
    oneop::PerLane<C> values{}, squares{};
    lanes.split(x.size(1), [&](int64_t first, int count) {
      lanes.each(count, [&](int lane) {
        const C value = x(n, first + lane);
        values[lane] += value;
        squares[lane] += value * value;
      });
    });
    const C first = lanes.sum(values), second = lanes.sum(squares);
    lanes.once([&] {
      y(n, 0) = first;
      y(n, 1) = second;
    });
  }
};
ONEOP_REGISTER("moments", Moments);
