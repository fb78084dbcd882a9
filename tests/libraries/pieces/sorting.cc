// Whole arrays, and outputs whose size depends on the data. test_sorting.py has their oracles.
#include <oneop/oneop.h>
#include <oneop/sorting.h>

using namespace oneop;

struct Argsort {
  using Types = oneop::Types<Float8E5M2, Half, float, double, uint8_t, int32_t, int64_t>;

  bool descending = false;

  static void declare(Signature<Argsort>& op) {
    op.input("x").shape("n").output("order", int64).shape("n").scratch("sorter", "n");
    op.attribute("descending", &Argsort::descending);
  }

  template <class T>
  void run(const Context& context, In<T> x, Out<int64_t> order, Sorter sorter) const {
    sorter.argsort(context, x, order, descending ? Order::descending : Order::ascending);
  }
};
ONEOP_REGISTER("argsort", Argsort);

struct RunningTotal {
  using Types = oneop::Types<bool, int32_t, int64_t>;

  static void declare(Signature<RunningTotal>& op) {
    op.input("x").shape("n").output("sums", int64).shape("n").scratch("sorter", "n");
  }

  template <class T>
  void run(const Context& context, In<T> x, Out<int64_t> sums, Sorter sorter) const {
    sorter.prefix_sum(context, x, sums);
  }
};
ONEOP_REGISTER("running_total", RunningTotal);

// Two outputs share a count, which lies between them.
struct Chosen {
  using Types = oneop::Types<float>;

  static void declare(Signature<Chosen>& op) {
    op.input("x").shape("n").input("flag", int32).shape("n").scratch("sorter", "n");
    op.output("values").shape("n").zeroed().counted_by("count").output("count", int64).shape("");
    op.output("flags", int32).shape("n").filled(-1).counted_by("count");
  }

  void run(const Context& context, In<float> x, In<int32_t> flag, Out<float> values,
           Out<int64_t> count, Out<int32_t> flags, Sorter sorter) const {
    sorter.compact(context, flag, x, values, count);
    sorter.compact(context, flag, flag, flags, count);
  }
};
ONEOP_REGISTER("chosen", Chosen);

// The first rows of x, doubled. It passes on any count, so that a wrong one can be tried.
struct FirstRows {
  using Types = oneop::Types<float>;

  static void declare(Signature<FirstRows>& op) {
    op.input("x").shape("n c").input("rows", int64).shape("");
    op.output("y").shape("n c").counted_by("count").output("count", int64).shape("");
    op.over("n c").differentiable();
  }

  template <class T, class Lane>
  ONEOP_FN void at(int64_t n, Lane c, In<T> x, In<int64_t> rows, Out<T> y,
                   SumOut<int64_t> count) const {
    y(n, c) = where(n < rows(), 2 * x(n, c), 0);
    count() += where(cast<int64_t>(c) + n == 0, rows(), 0);
  }
};
ONEOP_REGISTER("first_rows", FirstRows);
