// The long long-term memory cell: an LSTM with no forget gate and an ELU candidate.
#include <oneop/oneop.h>

namespace oneop::ops {

// The activations of the units `s` of row `b`.
template <class Value>
struct Units {
  Value input, output, candidate, new_cell, squashed;

  template <class T, class Lane>
  ONEOP_FN Units(int64_t b, Lane s, In<T> gates, In<T> cell)
      : input(sigmoid(gates(b, s))),
        output(sigmoid(gates(b, cell.size(1) + s))),
        candidate(elu(gates(b, 2 * cell.size(1) + s))),
        new_cell(cell(b, s) + candidate * input),
        squashed(tanh(new_cell)) {}

  static ONEOP_FN Value elu(const Value& x) { return max(x, 0) + expm1(min(x, 0)); }
};

struct LltmCell {
  static void declare(Signature<LltmCell>& op) {
    // The cell sums over many steps, which half precision would spoil.
    op.input("gates").shape("B 3*S").autocast(Autocast::float32);
    op.input("cell").shape("B S").autocast(Autocast::float32);
    op.output("hidden").shape("B S").output("new_cell").shape("B S").batch("B");
    op.onnx_type("LLTMCell")
        .doc(
            "One LLTM step. `gates` is [B, 3S], in the order input, output, candidate, and `cell` "
            "is\n"
            "[B, S]. Returns the hidden state and the new cell.");
  }

  template <class T, class Lane>
  ONEOP_FN void at(int64_t b, Lane s, In<T> gates, In<T> cell, Out<T> hidden,
                   Out<T> new_cell) const {
    const Units<Varying<T, Lane>> units(b, s, gates, cell);
    hidden(b, s) = units.squashed * units.output;
    new_cell(b, s) = units.new_cell;
  }
};

struct LltmCellBackward {
  static void declare(Signature<LltmCellBackward>& op) {
    op.backward_of("lltm_cell").input("grad_hidden").input("grad_new_cell");
    op.input("gates").input("cell").output("grad_gates").output("grad_cell").over("B S");
  }

  // Recomputing the activations costs less than saving and reading them.
  template <class T, class Lane>
  ONEOP_FN void at(int64_t b, Lane s, In<T> grad_hidden, In<T> grad_new_cell, In<T> gates,
                   In<T> cell, Out<T> grad_gates, Out<T> grad_cell) const {
    const auto [input, output, candidate, new_cell, squashed] =
        Units<Varying<T, Lane>>(b, s, gates, cell);
    const auto by_hidden = grad_hidden(b, s);
    const auto by_cell = grad_new_cell(b, s) + by_hidden * output * (1 - squashed * squashed);
    if (grad_cell.present()) grad_cell(b, s) = by_cell;
    if (!grad_gates.present()) return;
    grad_gates(b, s) = by_cell * candidate * input * (1 - input);
    grad_gates(b, cell.size(1) + s) = by_hidden * squashed * output * (1 - output);
    grad_gates(b, 2 * cell.size(1) + s) = by_cell * input * (min(candidate, 0) + 1);
  }
};

ONEOP_REGISTER("lltm_cell", LltmCell);
ONEOP_REGISTER("lltm_cell_backward", LltmCellBackward);

}  // namespace oneop::ops
