// Shared extremes, a team's searches, and scratch. test_selection.py has their oracles.
#include <oneop/oneop.h>

using namespace oneop;

// Each element of x is offered, with its own number, to the place that it names.
struct Extremes {
  using Types = oneop::Types<BFloat16, float, double, int32_t, int64_t>;

  Extent size;

  static void declare(Signature<Extremes>& op) {
    op.input("x").shape("n").input("place", int64).shape("n").input("number", int64).shape("n");
    op.output("most").shape("size").output("most_from", int64).shape("size");
    op.output("least").shape("size").output("least_from", int64).shape("size");
    op.attribute("size", &Extremes::size).required().over("n");
  }

  template <class T, class Lane>
  ONEOP_FN void at(Lane n, In<T> x, In<int64_t> place, In<int64_t> number, MaxOut<T> most,
                   Winners /*most_from*/, MinOut<T> least, Winners /*least_from*/) const {
    most.if_inside(place(n)).offer(x(n), number(n));
    least.if_inside(place(n)).offer(x(n), number(n));
  }
};
ONEOP_REGISTER("extremes", Extremes);

// The least of a formula down each column, offered from a team's loop, beside a sum.
struct ColumnMinima {
  using Types = oneop::Types<float, double>;

  static void declare(Signature<ColumnMinima>& op) {
    op.input("x").shape("n c").input("weight").shape("n").output("y").shape("c");
    op.output("row", int64).shape("c").output("total").shape("c").over("n").differentiable();
  }

  template <class T, class Lane>
  ONEOP_FN void at(Team<Lane> team, int64_t n, In<T> x, In<T> weight, MinOut<T> y, Winners /*row*/,
                   SumOut<T> total) const {
    team.each(x.size(1), [&](Lane c) {
      y(c).offer(x(n, c) * weight(n), n);
      total(c) += x(n, c) * x(n, c);
    });
  }
};
ONEOP_REGISTER("column_minima", ColumnMinima);

// With fewer than k columns, the rest of each result is -1.
struct Search {
  using Types = oneop::Types<Half, float, double, int32_t, int64_t>;

  Extent k;

  static void declare(Signature<Search>& op) {
    op.input("x").shape("n c").attribute("k", &Search::k).required().batch("n").over("n");
    op.output("most", int64).shape("n").output("least", int64).shape("n");
    op.output("largest", int64).shape("n k").filled(-1);
    op.output("smallest", int64).shape("n k").filled(-1);
  }

  template <class T, class Lane>
  ONEOP_FN void at(Team<Lane> team, int64_t n, In<T> x, Out<int64_t> most, Out<int64_t> least,
                   Out<int64_t> largest, Out<int64_t> smallest) const {
    const auto term = [&](Lane c) { return x(n, c); };
    const int64_t high = team.argmax(x.size(1), term), low = team.argmin(x.size(1), term);
    team.once([&] { most(n) = high, least(n) = low; });
    team.largest(k.value(), x.size(1), term,
                 [&](int64_t rank, int64_t c) { team.once([&] { largest(n, rank) = c; }); });
    team.smallest(k.value(), x.size(1), term,
                  [&](int64_t rank, int64_t c) { team.once([&] { smallest(n, rank) = c; }); });
  }
};
ONEOP_REGISTER("search", Search);

// A row's k largest, each with its neighbour, times the least, over the sum of squares, and halved
// from one to the next. Then their sum, times the sum of the row with the last of them.
struct Leaders {
  using Types = oneop::Types<double>;

  Extent k;

  static void declare(Signature<Leaders>& op) {
    op.input("x").shape("n c").output("y").shape("n k").attribute("k", &Leaders::k).required();
    op.output("total").shape("n").batch("n").over("n").twice_differentiable();
  }

  void shapes(const Shape& x, Shape& /*y*/, Shape& /*total*/) const {
    x.require(x[1] >= k, "k columns or more");
  }

  template <class T, class Lane>
  ONEOP_FN void at(Team<Lane> team, int64_t n, In<T> x, Out<T> y, Out<T> total) const {
    const auto term = [&](Lane c) { return x(n, c); };
    const auto squares = team.sum(x.size(1), [&](Lane c) { return x(n, c) * x(n, c); });
    const int64_t least = team.argmin(x.size(1), term);
    Compute<T> taken = 0;
    double weight = 1;
    int64_t place = 0, last = 0;
    team.largest(k.value(), x.size(1), term, [&](int64_t /*rank*/, int64_t c) {
      team.once([&] {
        const auto pair = sum(2, [&](int64_t next) { return x.or_zero(n, c + next); });
        y(n, place) = weight * pair * x(n, least) / squares;
      });
      taken += x(n, c);
      weight /= 2, ++place, last = c;
    });
    const auto products = team.sum(x.size(1), [&](Lane c) { return x(n, c) * x(n, last); });
    team.once([&] { total(n) = taken * products; });
  }
};
ONEOP_REGISTER("leaders", Leaders);

// A plain call's scratch: the length of the longest rising subsequence of each row's start.
struct LongestRise {
  using Types = oneop::Types<float>;

  int window = 100;

  static void declare(Signature<LongestRise>& op) {
    op.input("x").shape("n c").output("length", int32).shape("n").batch("n");
    op.attribute("window", &LongestRise::window).scratch("ending", "window");
  }

  template <class T>
  ONEOP_FN void at(int64_t n, In<T> x, Out<int32_t> length, Scratch<int> ending) const {
    int longest = 0;
    for (int64_t c = 0; c < min(x.size(1), ending.size(0)); ++c) {
      int own = 1;
      for (int64_t earlier = 0; earlier < c; ++earlier) {
        if (x(n, earlier) < x(n, c)) own = max(own, ending(earlier) + 1);
      }
      ending(c) = own;
      longest = max(longest, own);
    }
    length(n) = longest;
  }
};
ONEOP_REGISTER("longest_rise", LongestRise);
