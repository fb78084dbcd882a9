// The other forms of a kernel, and of what it reads and writes.
#include <oneop/oneop.h>

using namespace oneop;

// Turns each pair of neighbours in place. The old values outlive the first write.
struct Rotate {
  using Types = oneop::Types<Half, float, double>;

  static void declare(Signature<Rotate>& op) {
    op.input("x").shape("t 2*d").mutated().input("angle", Floating::named("A")).shape("t d");
    op.over("t d").batch("t");
  }

  template <class T, class Lane>
  ONEOP_FN void at(int64_t t, Lane d, Out<T> x, Tensor angle) const {
    const auto turn = angle.get<Compute<T>>(t, d);
    const auto even = x(t, 2 * d), odd = x(t, 2 * d + 1);
    x(t, 2 * d) = even * cos(turn) - odd * sin(turn);
    x(t, 2 * d + 1) = even * sin(turn) + odd * cos(turn);
  }
};
ONEOP_REGISTER("rotate", Rotate);

// Bools in and out, and the lanes' coordinate as a number.
struct Above {
  using Types = oneop::Types<uint8_t, float>;

  static void declare(Signature<Above>& op) {
    op.input("x").shape("n").input("allowed", boolean).shape("n").output("y", boolean).shape("n");
  }

  template <class T, class Lane>
  ONEOP_FN void at(Lane n, In<T> x, In<bool> allowed, Out<bool> y) const {
    Varying<bool, Lane> holds = x(n) > n * 0.5F;
    holds &= n != 3;
    y(n) = holds && allowed(n);
  }
};
ONEOP_REGISTER("above", Above);

// Coordinates with no lanes, so that the data may steer a loop.
struct FirstPositive {
  static void declare(Signature<FirstPositive>& op) {
    op.input("x").shape("b t c").output("step", int64).shape("b c").batch("b c");
  }

  template <class T>
  ONEOP_FN void at(int64_t b, int64_t c, In<T> x, Out<int64_t> step) const {
    int64_t t = 0;
    while (t < x.size(1) && !(x(b, t, c) > 0)) ++t;
    step(b, c) = t;
  }
};
ONEOP_REGISTER("first_positive", FirstPositive);

// Two outputs whose lanes lie apart, which the CPU gathers in tiles. Each call writes a whole piece
// of the second.
struct Spread {
  using Types = oneop::Types<Half, float>;

  static void declare(Signature<Spread>& op) {
    op.input("x").shape("n p c").output("y").shape("n c p").output("z", float32).shape("c n 3 p");
    op.batch("n c p");
  }

  template <class T, class Lane>
  ONEOP_FN void at(int64_t n, Lane c, int64_t p, In<T> x, Out<T> y, Out<float> z) const {
    y(n, c, p) = x(n, p, c);
    for (int k = 0; k < 3; ++k) z(c, n, k, p) = y(n, c, p) * k;
  }
};
ONEOP_REGISTER("spread", Spread);

// Keeps the lower triangle of each matrix, which needs a row's index.
struct Lower {
  static void declare(Signature<Lower>& op) {
    op.input("x").shape("... i j").output("y").shape("... i j").batch("...");
  }

  template <class T>
  ONEOP_FN void row(const Row& row, RowIn<T> x, RowOut<T> y) const {
    const int64_t i = row.index()[-1];
    row.each([&](auto j) { y[j] = j <= i ? x[j] : 0; });
  }
};
ONEOP_REGISTER("lower", Lower);

struct Polar {
  static void declare(Signature<Polar>& op) {
    op.input("radius").input("angle").output("x").output("y").differentiable();
  }

  template <class T>
  ONEOP_FN Values<T, 2> element(T radius, T angle) const {
    return {radius * oneop::cos(angle), radius * oneop::sin(angle)};
  }
};
ONEOP_REGISTER("polar", Polar);

// An output and a mutated input, from one element().
struct Quantise {
  static void declare(Signature<Quantise>& op) {
    op.input("x").input("error").mutated().output("y").differentiable();
  }

  template <class T>
  ONEOP_FN Values<T, 2> element(T x, T error) const {
    const T whole = oneop::round(x);
    return {whole, error + (x - whole)};
  }
};
ONEOP_REGISTER("quantise", Quantise);
