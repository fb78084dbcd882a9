// Looks up each x in a table, between whose entries it interpolates. Beyond them the table is zero.
#include <oneop/oneop.h>

using oneop::In;
using oneop::Out;
using oneop::SumOut;

struct Lookup {
  static void declare(oneop::Signature<Lookup>& op) {
    op.input("x").shape("n").input("table").shape("entries").output("y").shape("n").batch("n");
  }

  template <class T, class Lane>
  ONEOP_FN void at(Lane n, In<T> x, In<T> table, Out<T> y) const {
    const auto whole = oneop::floor(x(n));
    const auto part = x(n) - whole;
    const auto entry = oneop::cast<int>(whole);
    y(n) = (1 - part) * table.or_zero(entry) + part * table.or_zero(entry + 1);
  }
};
ONEOP_REGISTER("lookup", Lookup);

struct LookupBackward {
  static void declare(oneop::Signature<LookupBackward>& op) {
    op.backward_of("lookup").input("grad_y").input("x").input("table");
    op.output("grad_x").output("grad_table").over("n");
  }

  template <class T, class Lane>
  ONEOP_FN void at(Lane n, In<T> grad_y, In<T> x, In<T> table, Out<T> grad_x,
                   SumOut<T> grad_table) const {
    const auto whole = oneop::floor(x(n));
    const auto part = x(n) - whole;
    const auto entry = oneop::cast<int>(whole);
    grad_x.if_inside(n) = grad_y(n) * (table.or_zero(entry + 1) - table.or_zero(entry));
    grad_table.if_inside(entry) += grad_y(n) * (1 - part);
    grad_table.if_inside(entry + 1) += grad_y(n) * part;
  }
};
ONEOP_REGISTER("lookup_backward", LookupBackward);
