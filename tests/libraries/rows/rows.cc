// Row kernels that use what the RMS norm example does not.
#include <oneop/oneop.h>

using oneop::Row;
using oneop::RowIn;
using oneop::RowOut;
using oneop::Shape;
using oneop::Signature;

// A maximum, and a loop that reads what an earlier one wrote.
struct Softmax {
  static void declare(Signature<Softmax>& op) { op.input("x").output("y"); }
  void shapes(const Shape& x, Shape& y) const {
    x.require(x.rank() > 0, "at least one axis");
    y = x;
  }
  template <class T>
  ONEOP_FN void row(const Row& row, RowIn<T> x, RowOut<T> y) const {
    const auto largest = row.max([&](auto i) { return x[i]; });
    row.each([&](auto i) { y[i] = oneop::exp(x[i] - largest); });
    const auto total = row.sum([&](auto i) { return oneop::Compute<T>(y[i]); });
    row.each([&](auto i) { y[i] /= total; });
  }
};
ONEOP_REGISTER("softmax", Softmax);

// It writes few elements of an output that starts filled.
struct Peaks {
  using Types = oneop::Types<oneop::BFloat16>;

  static void declare(Signature<Peaks>& op) { op.input("x").output("y").filled(-3); }
  void shapes(const Shape& x, Shape& y) const { Softmax{}.shapes(x, y); }
  template <class T>
  ONEOP_FN void row(const Row& row, RowIn<T> x, RowOut<T> y) const {
    const auto largest = row.max([&](auto i) { return x[i]; });
    row.each([&](auto i) {
      if (x[i] == largest) y[i] = largest;
    });
  }
};
ONEOP_REGISTER("peaks", Peaks);

// Computed columns, a broadcast and optional input, a minimum, and one value for each row.
struct Mirror {
  static void declare(Signature<Mirror>& op) {
    op.input("x").input("shift").optional().output("y").output("least");
  }
  void shapes(const Shape& x, const Shape& shift, Shape& y, Shape& least) const {
    x.require(x.rank() == 3, "shape [A, B, N]");
    if (shift.present()) shift.require_like({x[1], x[2]}, "shape [B, N]");
    y = x;
    least = {x[0], x[1]};
  }
  template <class T>
  ONEOP_FN void row(const Row& row, RowIn<T> x, RowIn<T> shift, RowOut<T> y,
                    oneop::PerRowOut<T> least) const {
    row.each([&](auto i) { y[row.size() - 1 - i] = x[i] + (shift.present() ? shift[i] : 0); });
    least.set(row.min([&](auto i) { return x[i]; }));
  }
};
ONEOP_REGISTER("mirror", Mirror);
