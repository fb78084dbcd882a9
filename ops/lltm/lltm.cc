// The long long-term memory cell: an LSTM with no forget gate and an ELU candidate.
#include <oneop/oneop.h>

namespace oneop::ops {

struct LltmCell {
  static void declare(Signature<LltmCell>& op) {
    // The cell sums over many steps, which half precision would spoil.
    op.input("gates").shape("B 3*S").autocast(Autocast::float32);
    op.input("cell").shape("B S").autocast(Autocast::float32);
    op.output("hidden").shape("B S").output("new_cell").shape("B S").batch("B");
    op.differentiable();
    op.onnx_type("LLTMCell")
        .doc(
            "One LLTM step. `gates` is [B, 3S], in the order input, output, candidate, and `cell` "
            "is\n"
            "[B, S]. Returns the hidden state and the new cell.");
  }

  template <class T, class Lane>
  ONEOP_FN void at(int64_t b, Lane s, In<T> gates, In<T> cell, Out<T> hidden,
                   Out<T> new_cell) const {
    const auto gate = [&](int which) { return gates(b, which * cell.size(1) + s); };
    const auto raw = gate(2);
    const auto candidate = where(raw > 0, raw, expm1(raw));
    const auto updated = cell(b, s) + candidate * sigmoid(gate(0));
    hidden(b, s) = tanh(updated) * sigmoid(gate(1));
    new_cell(b, s) = updated;
  }
};

ONEOP_REGISTER("lltm_cell", LltmCell);

}  // namespace oneop::ops
