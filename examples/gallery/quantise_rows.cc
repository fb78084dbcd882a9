// Each row as 8-bit floats, with the scale that takes its largest magnitude to their largest, 448.
#include <oneop/oneop.h>

using oneop::Compute;

struct QuantiseRows {
  static void declare(oneop::Signature<QuantiseRows>& op) {
    op.input("x").shape("... c").output("y", oneop::float8_e4m3).shape("... c");
    op.output("scale").widened().shape("... 1").batch("...");
  }

  template <class T>
  ONEOP_FN void row(const oneop::Row& row, oneop::RowIn<T> x, oneop::RowOut<oneop::Float8E4M3> y,
                    oneop::PerRowOut<Compute<T>> scale) const {
    const Compute<T> largest = row.max([&](auto i) { return oneop::abs(x[i]); });
    const Compute<T> own = oneop::max(largest, 0) / 448;  // an empty row's maximum is -infinity
    scale.set(own);
    row.each([&](auto i) { y[i] = own == 0 ? 0 : float(x[i] / own); });
  }
};
ONEOP_REGISTER("quantise_rows", QuantiseRows);
