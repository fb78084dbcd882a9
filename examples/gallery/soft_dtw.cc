// Soft dynamic time warping (Cuturi and Blondel, 2017). Each cell of a table is its cost plus the
// soft minimum of the cells above, to the left and between. The distance is the last cell.
#include <oneop/oneop.h>

using oneop::In;
using oneop::Out;

// -gamma * log(exp(-a / gamma) + exp(-b / gamma) + exp(-c / gamma)), with no overflow.
template <class V>
ONEOP_FN V soft_minimum(const V& a, const V& b, const V& c, float gamma) {
  const V least = oneop::min(oneop::min(a, b), c);
  const V sum = oneop::exp((least - a) / gamma) + oneop::exp((least - b) / gamma) +
                oneop::exp((least - c) / gamma);
  return oneop::where(oneop::is_finite(least), least - gamma * oneop::log(sum), least);
}

struct SoftDtw {
  float gamma = 1;

  static void declare(oneop::Signature<SoftDtw>& op) {
    op.input("cost").shape("b n m").output("distance").shape("b");
    op.attribute("gamma", &SoftDtw::gamma).scratch("diagonals", "3 n").batch("b");
  }

  void check() const {
    if (!(gamma > 0 && oneop::is_finite(gamma))) oneop::reject("gamma", "a positive number", gamma);
  }

  // The cells (i, d - i) of one diagonal need only the two diagonals before it.
  template <class T, class Lane>
  ONEOP_FN void at(oneop::Team<Lane> team, int64_t b, In<T> cost, Out<T> distance,
                   oneop::Scratch<oneop::Compute<T>> diagonals) const {
    using V = oneop::Varying<T, Lane>;
    const int64_t rows = cost.size(1), columns = cost.size(2), last = rows + columns - 2;
    if (rows == 0 || columns == 0) {
      return team.once([&] { distance(b) = rows == columns ? 0 : INFINITY; });
    }
    team.once([&] { diagonals(0, 0) = cost(b, 0, 0); });
    for (int64_t d = 1; d <= last; ++d) {
      const int64_t top = oneop::max<int64_t>(d - columns + 1, 0);
      team.each(oneop::min(d + 1, rows) - top, [&](Lane step) {
        const Lane i = top + step;
        const auto j = d - i;
        const auto has_above = oneop::cast<int>(i) > 0, has_left = oneop::cast<int>(j) > 0;
        const V above = oneop::where(has_above, diagonals.or_zero((d + 2) % 3, i - 1), INFINITY);
        const V left = oneop::where(has_left, diagonals((d + 2) % 3, i), INFINITY);
        const V between =
            oneop::where(has_above && has_left, diagonals.or_zero((d + 1) % 3, i - 1), INFINITY);
        diagonals(d % 3, i) = cost(b, i, j) + soft_minimum(above, left, between, gamma);
      });
    }
    team.once([&] { distance(b) = diagonals(last % 3, rows - 1); });
  }
};
ONEOP_REGISTER("soft_dtw", SoftDtw);
