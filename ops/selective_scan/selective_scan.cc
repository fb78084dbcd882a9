// Mamba's selective scan. A team takes one channel, and its lanes are consecutive steps.
#include <oneop/oneop.h>

namespace oneop::ops {

struct SelectiveScan {
  bool delta_softplus = false;

  // Each input but u has a dtype variable of its own name.
  static void declare(Signature<SelectiveScan>& op) {
    const auto input = [&](const char* name) -> auto& { return op.input(name, Floating::named(name)); };
    op.input("u").shape("B D L").batch_axes("b");
    input("delta").shape("B D L").batch_axes("b");
    input("a").shape("D N");
    input("b").batch_axes("b");
    input("c").batch_axes("b");
    input("d").shape("D").optional();
    input("z").shape("B D L").batch_axes("b").optional();
    input("delta_bias").shape("D").optional();
    input("state").shape("B D N").batch_axes("b").optional();
    op.output("y").shape("B D L").batch_axes("b");
    op.output("last_state").shape("B D N").batch_axes("b").widened();
    op.attribute("delta_softplus", &SelectiveScan::delta_softplus);
    op.over("B D").apart("B D").differentiable();
    op.doc(
        "Mamba's selective scan. `u`, `delta` and `z` are [B, D, L], `a` is [D, N], `b` and `c` "
        "are\n"
        "[B, N, L] or [B, G, N, L], `d` and `delta_bias` are [D], and `state` is [B, D, N].\n"
        "Returns the output, like `u`, and the last state.");
  }

  using Given = const Shape&;
  void shapes(Given u, Given, Given a, Given b, Given c, Given, Given, Given, Given, Shape&,
              Shape&) const {
    const char* expected = "shape [B, N, L], or [B, G, N, L] where G divides D";
    b.require_like(b.rank() == 4 ? Shape{u[0], b[1], a[1], u[2]} : Shape{u[0], a[1], u[2]},
                   expected);
    if (b.rank() == 4) b.require(b[1] >= 1, expected);
    if (b.rank() == 4) b.require(floor_div(u[1], b[1]) * b[1] == u[1], expected);
    c.require_like(b, "the shape of b");
  }

  template <class T, class Lane, class Any = Tracked<Tensor, T>, class C = Compute<T>>
  ONEOP_FN void at(Team<Lane> team, int64_t batch, int64_t k, In<T> u, Any delta, Any a, Any b,
                   Any c, Any d, Any z, Any delta_bias, Any state, Out<T> y,
                   Out<C> last_state) const {
    if (b.rank == 3) {
      b.unsqueeze(1);
      c.unsqueeze(1);
    }
    const int64_t size = a.size(1), group = k / (u.size(1) / b.size(1));
    const auto shared = [&](const Any& x, int64_t n, Lane t) {
      return x.template get<C>(batch, group, n, t);
    };
    const auto skip = d.template get<C>(k), bias = delta_bias.template get<C>(k);

    const auto step = [&](Lane t, auto& h) {
      const auto raw = delta.template get<C>(batch, k, t) + bias;
      const auto length = where(delta_softplus, softplus(raw), raw);
      const auto x = u(batch, k, t);
      // Every entry of the state uses these. As variables, they gather their gradients first.
      const Varying<T, Lane> time = length, input = length * x;
      const auto entries = sum(size, [&](int64_t n) {
        const auto decay = exp(time * a.template get<C>(k, n));
        return shared(c, n, t) * h.next(n, decay, input * shared(b, n, t));
      });
      const auto total = entries + where(d.present(), skip * x, 0);
      if (z.present()) {
        const auto gate = z.template get<C>(batch, k, t);
        y(batch, k, t) = total * (gate * sigmoid(gate));
      } else {
        y(batch, k, t) = total;
      }
    };
    team.scan(
        u.size(2), size, [&](int64_t n) { return state.template get<C>(batch, k, n); }, step,
        [&](int64_t n, auto h) { last_state(batch, k, n) = h; });
  }
};

ONEOP_REGISTER("selective_scan", SelectiveScan);

}  // namespace oneop::ops
