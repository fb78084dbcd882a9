// Mamba's selective scan. A team takes one channel, and its lanes are consecutive steps.
#include <oneop/oneop.h>

namespace oneop::ops {

struct SelectiveScan {
  bool delta_softplus = false;

  // Each input but u has a dtype variable of its own name.
  static void declare(Signature<SelectiveScan>& op) {
    const auto input = [&](const char* name) -> auto& {
      return op.input(name, Floating::named(name));
    };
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
    const auto read = [](const Any& x, const auto&... at) { return x.template get<C>(at...); };
    const auto length_at = [&](auto t) {
      const auto raw = read(delta, batch, k, t) + read(delta_bias, k);
      // As one function, since each entry of the state sends its gradient through it.
      const auto own = detach(raw);
      return with_slopes(where(delta_softplus, softplus(own), own), raw,
                         where(delta_softplus, sigmoid(own), 1));
    };
    const auto write = [&](auto t, const auto& entries) {
      const auto total = entries + where(d.present(), read(d, k) * u(batch, k, t), 0);
      const auto gate = read(z, batch, k, t);
      y(batch, k, t) = total * where(z.present(), gate * sigmoid(gate), 1);
    };

    // A model that generates text takes one step at a time. The lanes are then the state's entries.
    // Doubles go without this path, since with it their gradient outgrows a GPU's registers.
    constexpr bool kIsDouble = std::is_same_v<decltype(detach(u(0, 0, 0))), double>;
    if (!kIsDouble && u.size(2) == 1) {
      const C time = length_at(0), input = time * u(batch, k, 0);
      const auto entries = team.sum(size, [&](Lane n) {
        const auto h = exp(time * read(a, k, n)) * read(state, batch, k, n) +
                       input * read(b, batch, group, n, 0);
        last_state(batch, k, n) = h;
        return read(c, batch, group, n, 0) * h;
      });
      return team.once([&] { write(0, entries); });
    }

    const auto step = [&](Lane t, auto& h) {
      const auto time = length_at(t);
      const auto input = time * u(batch, k, t);
      write(t, sum(size, [&](int64_t n) {
              const auto decay = exp(time * read(a, k, n));
              return read(c, batch, group, n, t) *
                     h.next(n, decay, input * read(b, batch, group, n, t));
            }));
    };
    team.scan(
        u.size(2), size, [&](int64_t n) { return read(state, batch, k, n); }, step,
        [&](int64_t n, auto h) { last_state(batch, k, n) = h; });
  }
};

ONEOP_REGISTER("selective_scan", SelectiveScan);

}  // namespace oneop::ops
