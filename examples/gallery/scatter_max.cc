// The largest of the rows that `index` sends to each row of `y`, and which row that was, as a graph
// network pools its edges. A row that gets none is 0, from -1. An index outside `y` is ignored.
#include <oneop/oneop.h>

using oneop::In;
using oneop::Shape;

struct ScatterMax {
  oneop::Extent size;

  static void declare(oneop::Signature<ScatterMax>& op) {
    op.input("x").shape("e f").input("index", oneop::int64).shape("e");
    op.output("y").shape("size f").output("source", oneop::int64).shape("size f");
    op.attribute("size", &ScatterMax::size).required().batch("f").over("e f").differentiable();
  }

  void shapes(const Shape& x, const Shape&, Shape&, Shape&) const {
    x.require(x[0] <= INT32_MAX, "fewer than 2^31 rows");
  }

  template <class T, class Lane>
  ONEOP_FN void at(int64_t e, Lane f, In<T> x, In<int64_t> index, oneop::MaxOut<T> y,
                   oneop::Winners /*source*/) const {
    y.if_inside(index(e), f).offer(x(e, f), e);
  }
};
ONEOP_REGISTER("scatter_max", ScatterMax);
