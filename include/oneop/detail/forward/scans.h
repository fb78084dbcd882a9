// A recurrence in a tangent kernel, which is one of the same kind whose state has the slopes too.
#pragma once

#include <oneop/detail/forward/tangent.h>
#include <oneop/scan.h>
#include <oneop/team.h>

namespace oneop::detail {

template <class X>
struct Scanner<Tangent<X, X>> {
  template <class V, class Input, class Initial, class Step, size_t... kPlace>
  static ONEOP_FN auto run(const Input& input, int64_t count, const Initial& initial,
                           const Step& step, std::index_sequence<kPlace...>) {
    constexpr size_t kSize = sizeof...(kPlace);
    const auto doubled = [](const auto& state) {
      return State(+primal(part_of<kPlace>(state))..., +slope_of(part_of<kPlace>(state))...);
    };
    const auto both = [&](int64_t t, const auto&... parts) {
      const State all(parts...);
      return doubled(step(t, tangent(part_of<kPlace>(all), part_of<kSize + kPlace>(all))...));
    };
    const auto last = Scanner<X>::template run<V>(input.values(), count, doubled(initial), both,
                                                  std::make_index_sequence<2 * kSize>{});
    using Last = decltype(tangent(last[0], last[0]));
    return Values<Last, kSize>{{tangent(last[kPlace], last[kSize + kPlace])...}};
  }
};

// Number n has its value at 2n, and its slope at 2n + 1.
template <class Inner>
struct LinearStateWithSlopes {
  const Inner& inner;

  template <class Decay, class Input>
  ONEOP_FN auto next(int64_t n, const Decay& decay, const Input& input) const {
    const auto own = inner.around(2 * n, primal(decay), primal(input));
    const auto pushed = slope_of(decay * own.before + input);
    return tangent(own.after, inner.next(2 * n + 1, primal(decay), pushed));
  }
};

template <class Loop, class Start, class Step, class Finish>
ONEOP_FN void scan_with_slopes(const Loop& loop, int64_t size, const Start& start, const Step& step,
                               const Finish& finish) {
  const auto start_both = [&](int64_t n) {
    const auto first = start(n / 2);
    return where(n % 2 == 0, first.value, first.slope);
  };
  const auto step_both = [&](const typename Loop::Step& t, const auto& inner) {
    const LinearStateWithSlopes<std::decay_t<decltype(inner)>> state{inner};
    step(t, state);
  };
  const auto finish_both = [&](int64_t n, const auto& value, const auto& slope) {
    finish(n, tangent(value, slope));
  };
  scan_linearly<2>(loop, size, start_both, step_both, finish_both);
}

}  // namespace oneop::detail
