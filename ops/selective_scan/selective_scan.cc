// Mamba's selective scan, and its gradient.
#include "kernels.h"

namespace oneop::ops::scan {

// Each input but u has a dtype variable of its own name.
constexpr const char* kInputs[] = {"u", "delta", "a", "b", "c", "d", "z", "delta_bias", "state"};
constexpr const char* kGradients[] = {"grad_u", "grad_delta",      "grad_a",
                                      "grad_b", "grad_c",          "grad_d",
                                      "grad_z", "grad_delta_bias", "grad_state"};
constexpr TypeVariable type_of(int input) {
  return Floating::named(input == 0 ? "T" : kInputs[input]);
}

struct SelectiveScan {
  bool delta_softplus = false;

  static void declare(Signature<SelectiveScan>& op) {
    constexpr const char* kBatchAxes[] = {"b", "b", "", "b", "b", "", "b", "", "b"};
    for (int i = 0; i < 9; ++i) {
      op.input(kInputs[i], type_of(i)).batch_axes(kBatchAxes[i]);
      if (i >= 5) op.optional();
    }
    op.output("y").batch_axes("b").output("last_state").widened().batch_axes("b");
    op.attribute("delta_softplus", &SelectiveScan::delta_softplus);
    op.doc(
        "Mamba's selective scan. `u`, `delta` and `z` are [B, D, L], `a` is [D, N], `b` and `c` "
        "are\n"
        "[B, N, L] or [B, G, N, L], `d` and `delta_bias` are [D], and `state` is [B, D, N].\n"
        "Returns the output, like `u`, and the last state.");
  }

  using Given = const Shape&;
  void shapes(Given u, Given delta, Given a, Given b, Given c, Given d, Given z, Given bias,
              Given state, Shape& y, Shape& last_state) const {
    u.require(u.rank() == 3, "shape [B, D, L]");
    a.require(a.rank() == 2, "shape [D, N]");
    a.require(a[0] == u[1], "shape [D, N] for a u of [B, D, L]");
    const char* expected = "shape [B, N, L], or [B, G, N, L] where G divides D";
    b.require_like(b.rank() == 4 ? Shape{u[0], b[1], a[1], u[2]} : Shape{u[0], a[1], u[2]},
                   expected);
    if (b.rank() == 4) b.require(b[1] >= 1, expected);
    if (b.rank() == 4) b.require(floor_div(u[1], b[1]) * b[1] == u[1], expected);
    c.require_like(b, "the shape of b");
    y = u, last_state = {u[0], u[1], a[1]};
    delta.require_like(u, "the shape of u");
    if (z.present()) z.require_like(u, "the shape of u");
    if (d.present()) d.require_like({u[1]}, "shape [D]");
    if (bias.present()) bias.require_like({u[1]}, "shape [D]");
    if (state.present()) state.require_like(last_state, "shape [B, D, N]");
  }

  template <class T>
  void run(const Context& context, Tensor u, Tensor delta, Tensor a, Tensor b, Tensor c, Tensor d,
           Tensor z, Tensor bias, Tensor state, Tensor y, Out<Compute<T>> last_state) const {
    const Scan scan = Scan{u, delta, a, b, c, d, z, bias, state, delta_softplus}.grouped();
    scan.for_each_block(context, Forward<Compute<T>>{scan, y, last_state});
  }
};

struct SelectiveScanBackward {
  bool delta_softplus = false;

  static void declare(Signature<SelectiveScanBackward>& op) {
    op.backward_of("selective_scan").input("grad_y").input("grad_last_state", Floating::named("C"));
    for (int i = 0; i < 9; ++i) {
      op.output(kGradients[i], type_of(i)).input(kInputs[i], type_of(i));
      if (i >= 5) op.optional();
    }
    op.attribute("delta_softplus", &SelectiveScanBackward::delta_softplus);
  }

  using Given = const Shape&;
  void shapes(Given grad_y, Given grad_last, Given u, Given delta, Given a, Given b, Given c,
              Given d, Given z, Given bias, Given state, Shape& du, Shape& ddelta, Shape& da,
              Shape& db, Shape& dc, Shape& dd, Shape& dz, Shape& dbias, Shape& dstate) const {
    SelectiveScan{}.shapes(u, delta, a, b, c, d, z, bias, state, du, dstate);
    grad_y.require_like(u, "the shape of u");
    grad_last.require_like(dstate, "shape [B, D, N]");
    ddelta = delta, da = a, db = b, dc = c, dd = d, dz = z, dbias = bias, dstate = state;
  }

  int64_t workspace(const Context& context, Tensor, Tensor, Tensor u, Tensor, Tensor a, Tensor b,
                    Tensor c, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor,
                    Tensor, Tensor, Tensor, Tensor, Tensor) const {
    const Scan scan = Scan{u, {}, a, b, c, {}, {}, {}, {}, false}.grouped();
    Workspace arrays(context);
    u.dtype == DType::float64 ? void(Scratch<double>(arrays, scan))
                              : void(Scratch<float>(arrays, scan));
    return arrays.bytes();
  }

  template <class T, class C = Compute<T>>
  void run(const Context& context, Tensor grad_y, Tensor grad_last, Tensor u, Tensor delta,
           Tensor a, Tensor b, Tensor c, Tensor d, Tensor z, Tensor bias, Tensor state, Tensor du,
           Tensor ddelta, Tensor da, Tensor db, Tensor dc, Tensor dd, Tensor dz, Tensor dbias,
           Tensor dstate) const {
    const Scan scan = Scan{u, delta, a, b, c, d, z, bias, state, delta_softplus}.grouped();
    Workspace arrays(context);
    const Scratch<C> sums(arrays, scan);
    scan.for_each_block(context,
                        Backward<C>{scan, sums, grad_y, grad_last, du, ddelta, dz, dstate});
    const auto add_up = [&](const View<C>& terms, int axis, const Tensor& result) {
      for_each(context, result.count(), 1024,
               Total<C>{terms.data, terms.shape[axis], terms.strides[axis], result});
    };
    add_up(sums.a, 0, da), add_up(sums.d, 0, dd), add_up(sums.bias, 0, dbias);
    add_up(sums.b, 2, db), add_up(sums.c, 2, dc);
  }
};

ONEOP_REGISTER("selective_scan", SelectiveScan);
ONEOP_REGISTER("selective_scan_backward", SelectiveScanBackward);

}  // namespace oneop::ops::scan
