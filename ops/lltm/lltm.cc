// The long long-term memory cell: an LSTM with no forget gate and an ELU candidate.
#include <oneop/oneop.h>

namespace oneop::ops {

// The activations of one unit, from its three gates and its cell.
template <class C>
struct Unit {
  C input, output, candidate, new_cell, squashed;

  ONEOP_FN Unit(C input_gate, C output_gate, C candidate_gate, C cell)
      : input(sigmoid(input_gate)),
        output(sigmoid(output_gate)),
        candidate(max(candidate_gate, C(0)) + oneop::expm1(min(candidate_gate, C(0)))),
        new_cell(cell + candidate * input),
        squashed(oneop::tanh(new_cell)) {}
};

struct Step {
  template <class T>
  ONEOP_FN Values<T, 2> operator()(const Values<T, 4>& in) const {
    const Unit<Compute<T>> unit(in[0], in[1], in[2], in[3]);
    return {{T(unit.squashed * unit.output), T(unit.new_cell)}};
  }
};

// Recomputing the activations costs less than saving and reading them.
struct StepBack {
  template <class T>
  ONEOP_FN Values<T, 4> operator()(const Values<T, 6>& in) const {
    using C = Compute<T>;
    const Unit<C> unit(in[0], in[1], in[2], in[3]);
    const C hidden = in[4];
    const C cell = C(in[5]) + hidden * unit.output * (1 - unit.squashed * unit.squashed);
    return {{T(cell * unit.candidate * unit.input * (1 - unit.input)),
             T(hidden * unit.squashed * unit.output * (1 - unit.output)),
             T(cell * unit.input * (min(unit.candidate, C(0)) + 1)), T(cell)}};
  }
};

// One of the three blocks of columns: input, output, candidate.
template <class T>
View<T> gate(const View<T>& gates, int which) {
  const int64_t state = gates.shape[1] / 3;
  return gates.narrow(1, which * state, state);
}

struct LltmCell {
  static void declare(Signature<LltmCell>& op) {
    // The cell sums over many steps, which half precision would spoil.
    op.input("gates").autocast(Autocast::float32).batch_axes("b");
    op.input("cell").autocast(Autocast::float32).batch_axes("b");
    op.output("hidden").batch_axes("b").output("new_cell").batch_axes("b").onnx_type("LLTMCell");
    op.doc(
        "One LLTM step. `gates` is [B, 3S], in the order input, output, candidate, and `cell` is\n"
        "[B, S]. Returns the hidden state and the new cell.");
  }

  void shapes(const Shape& gates, const Shape& cell, Shape& hidden, Shape& new_cell) const {
    cell.require(cell.rank() == 2, "shape [B, S]");
    gates.require_like({cell[0], cell[1] * 3}, "shape [B, 3S] for a cell of [B, S]");
    hidden = new_cell = cell;
  }

  template <class T>
  void run(const Context& context, In<T> gates, In<T> cell, Out<T> hidden, Out<T> new_cell) const {
    map<T>(context, {hidden, new_cell}, {gate(gates, 0), gate(gates, 1), gate(gates, 2), cell},
           Step{});
  }
};

struct LltmCellBackward {
  static void declare(Signature<LltmCellBackward>& op) {
    op.backward_of("lltm_cell")
        .input("grad_hidden")
        .input("grad_new_cell")
        .input("gates")
        .input("cell");
    op.output("grad_gates").output("grad_cell");
  }

  void shapes(const Shape& grad_hidden, const Shape& grad_new_cell, const Shape& gates,
              const Shape& cell, Shape& grad_gates, Shape& grad_cell) const {
    LltmCell{}.shapes(gates, cell, grad_cell, grad_cell);
    grad_hidden.require_like(cell, "the shape of cell");
    grad_new_cell.require_like(cell, "the shape of cell");
    grad_gates = gates;
  }

  template <class T>
  void run(const Context& context, In<T> grad_hidden, In<T> grad_new_cell, In<T> gates, In<T> cell,
           Out<T> grad_gates, Out<T> grad_cell) const {
    map<T>(context, {gate(grad_gates, 0), gate(grad_gates, 1), gate(grad_gates, 2), grad_cell},
           {gate(gates, 0), gate(gates, 1), gate(gates, 2), cell, grad_hidden, grad_new_cell},
           StepBack{});
  }
};

ONEOP_REGISTER("lltm_cell", LltmCell);
ONEOP_REGISTER("lltm_cell_backward", LltmCellBackward);

}  // namespace oneop::ops
