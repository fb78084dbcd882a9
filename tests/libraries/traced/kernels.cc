// Kernels with derived gradients, in the ways that random formulas leave out. None has a reference.
#include <oneop/oneop.h>

using namespace oneop;  // NOLINT(*-using-namespace)

// An Index, early returns, a copy of a variable, and an output with no gradient.
struct Gated {
  using Types = oneop::Types<double>;

  static void declare(Signature<Gated>& op) {
    op.input("x").input("gate").output("y").output("open", int64).twice_differentiable();
  }

  template <class T>
  ONEOP_FN void at(const Index& i, In<T> x, In<T> gate, Out<T> y, Out<int64_t> open) const {
    open(i) = gate(i) > 0 ? 1 : 0;
    if (gate(i) <= 0) {
      y(i) = 7;
      return;
    }
    const Compute<T> root = sqrt(gate(i));
    Compute<T> more = root;
    more += x(i) * x(i);
    y(i) = root * more;
    y(i) += x(i);
  }
};
ONEOP_REGISTER("gated", Gated);

// Inputs of other dtypes, and a sum that every call adds to.
struct Scatter {
  using Types = oneop::Types<BFloat16, float, double>;

  static void declare(Signature<Scatter>& op) {
    op.input("x").shape("e f").input("scale", float32).shape("f");
    op.input("weight", Floating::named("W")).shape("e").input("place", int64).shape("e");
    op.attribute("size", &Scatter::size).output("y").shape("size f").over("e f").batch("f");
    op.twice_differentiable();
  }

  template <class T, class Lane>
  ONEOP_FN void at(int64_t e, Lane f, In<T> x, In<Tracked<float, T>> scale,
                   Tracked<Tensor, T> weight, In<int64_t> place, SumOut<T> y) const {
    y.if_inside(place(e), f) += sin(x(e, f) * scale(f)) * weight.template get<Compute<T>>(e);
  }

  Extent size = 4;
};
ONEOP_REGISTER("scatter", Scatter);

// A plain layer norm, which also gives each column's sum of squares, and each row's mean.
struct LayerNorm {
  using Types = oneop::Types<BFloat16, double>;

  static void declare(Signature<LayerNorm>& op) {
    op.input("x").shape("... c").input("weight").input("bias").optional();
    op.output("y").shape("... c").output("squares").shape("c").output("mean").shape("...");
    op.twice_differentiable();
  }

  template <class T>
  ONEOP_FN void row(const Row& row, RowIn<T> x, RowIn<T> weight, RowIn<T> bias, RowOut<T> y,
                    SumOfRows<T> squares, PerRowOut<T> mean) const {
    const auto middle = row.sum([&](auto i) { return x[i]; }) / row.size();
    const auto spread = row.sum([&](auto i) {
      squares.add(i, x[i] * x[i]);
      return (x[i] - middle) * (x[i] - middle);
    });
    const auto factor = rsqrt(spread / row.size() + 0.5F);
    row.each([&](auto i) {
      Compute<T> total = (x[i] - middle) * factor * weight[i];
      if (bias.present()) total += bias[i];
      y[i] = total;
    });
    mean.set(middle);
  }
};
ONEOP_REGISTER("layer_norm", LayerNorm);

// A recurrence that writes each step, and whose last state has a use too.
struct Oscillator {
  using Types = oneop::Types<double>;

  static void declare(Signature<Oscillator>& op) {
    op.input("x").shape("t c").input("rate").shape("c");
    op.output("y").shape("t c").output("energy").shape("c").over("c").batch("c");
    op.twice_differentiable();
  }

  template <class T, class Lane>
  ONEOP_FN void at(Lane c, In<T> x, In<T> rate, Out<T> y, Out<T> energy) const {
    const auto last = scan(x, x.size(0), State(rate(c), 0), [&](int64_t t, auto place, auto speed) {
      y(t, c) = place;
      return State(0.9 * place + 0.1 * speed, 0.5 * speed - sin(place) * rate(c) / 4 + x(t, c));
    });
    energy(c) = last[0] * last[0] + last[1] * last[1];
  }
};
ONEOP_REGISTER("oscillator", Oscillator);

// A team's scan. The odd numbers of its state reach only the last output.
struct Decays {
  using Types = oneop::Types<double>;

  static void declare(Signature<Decays>& op) {
    op.input("x").shape("b t").input("rate").shape("n").input("first").shape("b n");
    op.output("y").shape("b t").output("last").shape("b n").over("b").batch("b");
    op.twice_differentiable();
  }

  template <class T, class Lane>
  ONEOP_FN void at(Team<Lane> team, int64_t b, In<T> x, In<T> rate, In<T> first, Out<T> y,
                   Out<T> last) const {
    const auto step = [&](Lane t, auto& state) {
      Varying<T, Lane> total = 0;
      for (int64_t n = 0; n < rate.size(0); ++n) {
        const auto h = state.next(n, sigmoid(rate(n) + x(b, t) + 3), cos(x(b, t)));
        if (n % 2 == 0) total += h * h;
      }
      y(b, t) = sqrt(total + 1);
    };
    team.scan(
        x.size(1), rate.size(0), [&](int64_t n) { return tanh(first(b, n)); }, step,
        [&](int64_t n, auto h) { last(b, n) = sin(h / 8); });
  }
};
ONEOP_REGISTER("decays", Decays);

// A formula with branches and two outputs, whose second has a helper with its own derivative.
struct Bends {
  using Types = oneop::Types<float, double>;

  float knee = 0.5F;

  static void declare(Signature<Bends>& op) {
    op.input("a").input("b").output("y").output("z").attribute("knee", &Bends::knee);
    op.twice_differentiable();
  }

  template <class T>
  ONEOP_FN Values<T, 2> element(T a, T b) const {
    T y = a > knee ? log(a) * b : a * a * tanh(b);
    y *= pow(abs(b) + 1, a) + max(a, 0);
    return {{y, with_slopes(round(a), a, cos(a)) + b * detach(b)}};
  }
};
ONEOP_REGISTER("bends", Bends);

// Its second derivatives need care where `a` is 0.
struct Corners {
  using Types = oneop::Types<double>;

  static void declare(Signature<Corners>& op) {
    op.input("a").input("b").output("y").twice_differentiable();
  }

  template <class T>
  ONEOP_FN T element(T a, T b) const {
    return pow(b, a) + sqrt(max(a, 0)) * b;
  }
};
ONEOP_REGISTER("corners", Corners);
