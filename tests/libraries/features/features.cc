// Operators that use the parts of the toolkit which the built-in ones do not.
#include <oneop/oneop.h>

using oneop::Context;
using oneop::In;
using oneop::Out;
using oneop::Shape;
using oneop::Signature;

// Two broadcast inputs, a fixed list, a lowering autocast policy, and only a reference's gradient.
struct Mix {
  std::array<float, 2> weights = {0.25F, 0.1F};

  static void declare(Signature<Mix>& op) {
    op.input("a").autocast(oneop::Autocast::lower).input("b").autocast(oneop::Autocast::lower);
    op.output("y").attribute("weights", &Mix::weights);
  }
  template <class T>
  ONEOP_FN T element(T a, T b) const {
    return weights[0] * a + weights[1] * b * b;
  }
};
ONEOP_REGISTER("mix", Mix);

// A kernel for each index, an optional input, an extent from an attribute, and a filled output.
struct Pool {
  oneop::Extent step;
  std::optional<float> scale;

  static void declare(Signature<Pool>& op) {
    op.input("x").input("shift").optional().output("y").output("marks", oneop::int32).filled(-7);
    op.attribute("step", &Pool::step).required().attribute("scale", &Pool::scale);
  }
  void shapes(const Shape& x, const Shape& shift, Shape& y, Shape& marks) const {
    x.require(x.rank() == 1, "shape [N]");
    if (shift.present()) shift.require_like({1}, "shape [1]");
    y = {ceil_div(x[0], step)};
    marks = {max(min(floor_div(x[0] + 3, 2) - 1, 5), 1)};
  }
  template <class T>
  ONEOP_FN void at(const oneop::Index& i, In<T> x, In<T> shift, Out<T> y,
                   Out<int32_t> /*marks*/) const {
    using C = oneop::Compute<T>;
    y(i) = C(x(i[0] * step.value())) * scale.value_or(1) + (shift.present() ? C(shift(0)) : 0);
  }
};
ONEOP_REGISTER("pool", Pool);

// Tensors with fewer axes than the index: one read by the last coordinate, one by the leading ones.
struct Affine {
  using Types = oneop::Types<float>;

  static void declare(Signature<Affine>& op) {
    op.input("x").input("columns").input("rows").output("y");
  }
  void shapes(const Shape& x, const Shape& columns, const Shape& rows, Shape& y) const {
    x.require(x.rank() == 2, "shape [M, N]");
    columns.require_like({x[1]}, "shape [N]");
    rows.require_like({x[0]}, "shape [M]");
    y = x;
  }
  ONEOP_FN void at(const oneop::Index& i, In<float> x, In<float> columns, In<float> rows,
                   Out<float> y) const {
    y(i) = x(i) * columns(i[1]) + rows(i);
  }
};
ONEOP_REGISTER("affine", Affine);

// No reference, a contiguous input, a reduction, and a backward that needs only a shape.
struct Total {
  using Types = oneop::Types<float, double>;

  static void declare(Signature<Total>& op) { op.input("x").contiguous().output("sum"); }
  void shapes(const Shape& /*x*/, Shape& sum) const { sum = {}; }
  template <class T>
  void cpu(const Context& context, In<T> x, Out<T> sum) const {
    sum() = context.reduce(x.count(), 1000, [&](int64_t begin, int64_t end) {
      T part = 0;
      for (int64_t i = begin; i < end; ++i) part += x.data[i];
      return part;
    });
  }
};
ONEOP_REGISTER("total", Total);

struct TotalBackward {
  static void declare(Signature<TotalBackward>& op) {
    op.backward_of("total").input("grad_sum").input("x").shape_only().output("grad_x");
  }
  template <class T>
  ONEOP_FN void at(const oneop::Index& i, In<T> grad_sum, In<T> /*x*/, Out<T> grad_x) const {
    grad_x(i) = grad_sum();
  }
};
ONEOP_REGISTER("total_backward", TotalBackward);

// A whole-tensor kernel that takes some inputs and leaves the rest, and has no gradient at all.
struct Which {
  using Types = oneop::Types<float>;

  static void declare(Signature<Which>& op) {
    op.input("x").output("y").nondeterministic(ONEOP_CPU);
  }
  bool cpu(const Context& context, In<float> x, Out<float> y) const {
    if (x.rank != 1) return false;
    context.parallel_for(x.count(), 1, [&](int64_t i, int64_t /*end*/) {
      if (std::isnan(x(i))) throw std::runtime_error("asked to fail");
      y(i) = 2;
    });
    return true;
  }
  ONEOP_FN float element(float /*x*/) const { return 1; }
};
ONEOP_REGISTER("which", Which);

// Its backward reads the output and not the input.
struct Grow {
  static void declare(Signature<Grow>& op) { op.input("x").output("y"); }
  template <class T>
  ONEOP_FN T element(T x) const {
    return oneop::exp(x);
  }
};
ONEOP_REGISTER("grow", Grow);

struct GrowBackward {
  static void declare(Signature<GrowBackward>& op) {
    op.backward_of("grow").input("grad_y").input("y").output("grad_x");
  }
  template <class T>
  ONEOP_FN T element(T grad_y, T y) const {
    return grad_y * y;
  }
};
ONEOP_REGISTER("grow_backward", GrowBackward);

// Its backward reads an auxiliary output and not the input, which rules out a second derivative.
struct Square {
  using Types = oneop::Types<float, double>;

  static void declare(Signature<Square>& op) {
    op.input("x").output("y").output("slope").auxiliary();
  }
  template <class T>
  ONEOP_FN void at(const oneop::Index& i, In<T> x, Out<T> y, Out<T> slope) const {
    y(i) = x(i) * x(i);
    slope(i) = 2 * x(i);
  }
};
ONEOP_REGISTER("square", Square);

struct SquareBackward : GrowBackward {
  static void declare(Signature<SquareBackward>& op) {
    op.backward_of("square").input("grad_y").input("slope").output("grad_x");
  }
};
ONEOP_REGISTER("square_backward", SquareBackward);
