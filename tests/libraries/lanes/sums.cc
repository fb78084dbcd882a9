// Kernels with lanes that add to shared elements.
#include <oneop/oneop.h>

using namespace oneop;

// A scatter-add with no batch axis, and a histogram of its index.
struct ScatterRows {
  using Types = oneop::Types<BFloat16, float, double>;
  Extent size = 5;

  static void declare(Signature<ScatterRows>& op) {
    op.input("x").shape("e f").input("index", int64).shape("e").over("e f");
    op.output("y").shape("size f").output("counts", int32).shape("size");
    op.attribute("size", &ScatterRows::size);
  }

  template <class T, class Lane>
  ONEOP_FN void at(int64_t e, Lane f, In<T> x, In<int64_t> index, SumOut<T> y,
                   SumOut<int32_t> counts) const {
    y.if_inside(index(e), f) += x(e, f);
    counts.if_inside(index(e)) += 1;
  }
};
ONEOP_REGISTER("scatter_rows", ScatterRows);

// A gather whose lanes each have their own index. Its backward operator inherits the axes.
struct Take {
  using Types = oneop::Types<Half, float, double>;

  static void declare(Signature<Take>& op) {
    op.input("x")
        .shape("b n")
        .input("index", int32)
        .shape("b m")
        .output("y")
        .shape("b m")
        .batch("b");
  }

  template <class T, class Lane>
  ONEOP_FN void at(int64_t b, Lane m, In<T> x, In<int32_t> index, Out<T> y) const {
    y(b, m) = x.or_zero(b, index(b, m));
  }
};
ONEOP_REGISTER("take", Take);

struct TakeBackward {
  using Types = Take::Types;

  static void declare(Signature<TakeBackward>& op) {
    op.backward_of("take").input("grad_y").input("x").shape_only().input("index", int32);
    op.output("grad_x").over("b m");
  }

  template <class T, class Lane>
  ONEOP_FN void at(int64_t b, Lane m, In<T> grad_y, In<T> /*x*/, In<int32_t> index,
                   SumOut<T> grad_x) const {
    grad_x.if_inside(b, index(b, m)) += grad_y(b, m);
  }
};
ONEOP_REGISTER("take_backward", TakeBackward);

// The lanes are channels, which lie apart in every tensor. The gain is optional.
struct Amplify {
  using Types = oneop::Types<BFloat16, float, double>;

  static void declare(Signature<Amplify>& op) {
    op.input("x").shape("n c p").input("gain").shape("c 1").optional();
    op.output("y").shape("n c p").batch("n c");
  }

  template <class T, class Lane>
  ONEOP_FN void at(int64_t n, Lane c, int64_t p, In<T> x, In<T> gain, Out<T> y) const {
    y(n, c, p) = x(n, c, p) * (1 + gain.or_zero(c, 0)) + x.or_zero(n, c, p - 1);
  }
};
ONEOP_REGISTER("amplify", Amplify);

struct AmplifyBackward {
  using Types = Amplify::Types;

  static void declare(Signature<AmplifyBackward>& op) {
    op.backward_of("amplify").input("grad_y").input("x").input("gain").optional();
    op.output("grad_x").output("grad_gain").over("n c p");
  }

  template <class T, class Lane>
  ONEOP_FN void at(int64_t n, Lane c, int64_t p, In<T> grad_y, In<T> x, In<T> gain,
                   SumOut<T> grad_x, SumOut<T> grad_gain) const {
    const auto upstream = grad_y(n, c, p);
    grad_x.if_inside(n, c, p) += upstream * (1 + gain.or_zero(c, 0));
    grad_x.if_inside(n, c, p - 1) += upstream;
    grad_gain.if_inside(c, 0) += upstream * x(n, c, p);
  }
};
ONEOP_REGISTER("amplify_backward", AmplifyBackward);

// Takes each row's least value from it, in place. `totals` adds up a term from each row, one from
// each element, and a constant from each element.
struct Centre {
  using Types = oneop::Types<float, double>;

  static void declare(Signature<Centre>& op) {
    op.input("x").shape("n c").mutated().output("totals").shape("3").over("n");
  }

  template <class T, class Lane>
  ONEOP_FN void at(Team<Lane> team, int64_t n, Out<T> x, SumOut<T> totals) const {
    if (x.size(1) == 0) return;
    totals(0) += x(n, 0);
    const T least = team.min(x.size(1), [&](Lane c) { return x(n, c); });
    team.each(x.size(1), [&](Lane c) {
      x(n, c) -= least;
      totals(1) += x(n, c);
      totals(2) += 1;
    });
  }
};
ONEOP_REGISTER("centre", Centre);
