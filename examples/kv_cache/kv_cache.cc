// Two operators of a decoder that change an input in place.
#include <oneop/oneop.h>

using oneop::Row;
using oneop::RowIn;
using oneop::RowOut;
using oneop::Shape;

// Writes the steps of `update` into `cache`, from `position` on. Both are [B, H, steps, D].
struct WriteCache {
  int64_t position = 0;

  static void declare(oneop::Signature<WriteCache>& op) {
    op.input("cache").mutated().input("update");
    op.attribute("position", &WriteCache::position).required();
  }

  // `position` is left out of the rule, so that one compiled graph serves all its values.
  void shapes(Shape& cache, const Shape& update) const {
    cache.require(cache.rank() == 4 && update.rank() == 4, "shape [B, H, steps, D], like update");
    update.require_like({cache[0], cache[1], update[2], cache[3]}, "the cache's B, H and D");
  }

  template <class T>
  void run(const oneop::Context& context, oneop::Out<T> cache, oneop::In<T> update) const {
    const int64_t steps = update.size(2), last = cache.size(2) - steps;
    if (position < 0 || position > last) {
      oneop::reject("position", oneop::text("a step from 0 to ", last), position);
    }
    oneop::map<T>(context, {cache.narrow(2, position, steps)}, {update}, Copy{});
  }

  struct Copy {
    template <class T>
    ONEOP_FN oneop::Values<T, 1> operator()(oneop::Values<T, 1> x) const {
      return x;
    }
  };
};
ONEOP_REGISTER("write_cache", WriteCache);

// Adds `x` to `residual`, and returns the sum's RMS normalisation.
struct AddRmsNorm {
  float eps = 1e-6F;

  static void declare(oneop::Signature<AddRmsNorm>& op) {
    op.input("x").input("residual").mutated().output("y").attribute("eps", &AddRmsNorm::eps);
  }

  void shapes(const Shape& x, Shape& residual, Shape& y) const {
    x.require(x.rank() > 0, "at least one axis");
    residual.require_like(x, "the shape of x");
    y = x;
  }

  template <class T, class C = oneop::Compute<T>>
  ONEOP_FN void row(const Row& row, RowIn<T> x, RowOut<T> residual, RowOut<T> y) const {
    row.each([&](auto i) { residual[i] = residual[i] + x[i]; });
    const C squares = row.sum([&](auto i) { return C(residual[i]) * C(residual[i]); });
    const C factor = oneop::rsqrt(squares / oneop::max(C(row.size()), C(1)) + C(eps));
    row.each([&](auto i) { y[i] = C(residual[i]) * factor; });
  }
};
ONEOP_REGISTER("add_rms_norm", AddRmsNorm);
