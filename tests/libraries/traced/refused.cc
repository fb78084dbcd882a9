// Kernels that run forward, but whose gradient a call must refuse, or can give only on a CPU.
#include <oneop/oneop.h>

using namespace oneop;  // NOLINT(*-using-namespace)

enum class Habit {
  assigns_twice,
  adds_after_reading,
  adds_from_a_step,
  counts_steps,
  has_many_sums
};

template <Habit kHabit>
struct WithHabit {
  using Types = oneop::Types<double>;

  static void declare(Signature<WithHabit>& op) {
    op.input("x").shape("b n").output("y").shape("b").differentiable();
  }

  template <class T>
  ONEOP_FN void at(int64_t b, In<T> x, Out<T> y) const {
    Compute<T> total = x(b, 0);
    if constexpr (kHabit == Habit::assigns_twice) y(b) = total * total;
    if constexpr (kHabit == Habit::adds_from_a_step) {
      scan(x, x.size(1), 0, [&](int64_t n, auto h) {
        total += h;
        return h + x(b, n);
      });
    }
    if constexpr (kHabit == Habit::counts_steps) {
      int steps = 0;
      total += scan(x, x.size(1), 0, [&](int64_t n, auto h) { return h + x(b, n) * ++steps; });
    }
    for (int64_t n = 1; n < x.size(1); ++n) {
      if constexpr (kHabit == Habit::adds_after_reading) total += total * x(b, n);
      if constexpr (kHabit == Habit::has_many_sums) {
        total += sin(sum(n, [&](int64_t k) { return x(b, k); }));
      }
    }
    y(b) = total;
  }
};
ONEOP_REGISTER("assigns_twice", WithHabit<Habit::assigns_twice>);
ONEOP_REGISTER("adds_after_reading", WithHabit<Habit::adds_after_reading>);
ONEOP_REGISTER("adds_from_a_step", WithHabit<Habit::adds_from_a_step>);
ONEOP_REGISTER("counts_steps", WithHabit<Habit::counts_steps>);
ONEOP_REGISTER("has_many_sums", WithHabit<Habit::has_many_sums>);

struct WithCursor {
  using Types = oneop::Types<double>;

  static void declare(Signature<WithCursor>& op) {
    op.input("x").shape("b n").output("y").shape("b n").over("b").differentiable();
  }

  template <class T>
  ONEOP_FN void at(int64_t b, In<T> x, Out<T> y) const {
    int64_t cursor = 0;
    scan(x, x.size(1), 0, [&](int64_t n, auto h) {
      y(b, cursor++ % x.size(1)) = h;
      return h + x(b, n);
    });
  }
};
ONEOP_REGISTER("moves_a_cursor", WithCursor);

// This one is refused forward.
struct StepsTwice {
  using Types = oneop::Types<double>;

  static void declare(Signature<StepsTwice>& op) {
    op.input("x").shape("b n").output("y").shape("b n").over("b");
  }

  template <class T, class Lane>
  ONEOP_FN void at(Team<Lane> team, int64_t b, In<T> x, Out<T> y) const {
    const auto step = [&](Lane t, auto& h) {
      y(b, t) = h.next(0, 1, x(b, t)) * h.next(0, 1, x(b, t));
    };
    team.scan(
        x.size(1), 2, [](int64_t /*n*/) { return 0.0; }, step, [](int64_t /*n*/, auto /*h*/) {});
  }
};
ONEOP_REGISTER("steps_twice", StepsTwice);
