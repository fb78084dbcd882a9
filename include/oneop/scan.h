// A recurrence whose state is a few values. Team::scan is for a long vector of linear ones.
#pragma once

#include <oneop/detail/pass.h>
#include <oneop/detail/reverse/checkpoints.h>
#include <oneop/detail/reverse/variable.h>

#include <new>
#include <utility>

namespace oneop {
namespace detail {

template <size_t kPlace, class X>
struct InState {
  X part;
};
template <size_t kPlace, class X>
ONEOP_FN const X& part_of(const InState<kPlace, X>& state) {
  return state.part;
}

template <class Places, class... Xs>
struct StateOf;
template <size_t... kPlace, class... Xs>
struct StateOf<std::index_sequence<kPlace...>, Xs...> : InState<kPlace, Xs>... {
  ONEOP_FN explicit StateOf(const Xs&... parts) : InState<kPlace, Xs>{parts}... {}
};

}  // namespace detail

// The state of a scan that has several values, as State(h, c).
template <class... Xs>
struct State : detail::StateOf<std::index_sequence_for<Xs...>, Xs...> {
  ONEOP_FN explicit State(const Xs&... parts)
      : detail::StateOf<std::index_sequence_for<Xs...>, Xs...>(parts...) {}
};

namespace detail {

template <class X>
constexpr bool is_state = false;
template <class... Xs>
inline constexpr bool is_state<State<Xs...>> = true;

// How a scan runs in a kernel whose T is this. Each takes and gives a State, of values of type V.
template <class T>
struct Scanner {
  template <class V, class Input, class Initial, class Step, size_t... kPlace>
  static ONEOP_FN auto run(const Input& /*input*/, int64_t count, const Initial& initial,
                           const Step& step, std::index_sequence<kPlace...>) {
    Values<V, sizeof...(kPlace)> state{{V(part_of<kPlace>(initial))...}};
    for (int64_t t = 0; t < count; ++t) {
      const auto next = step(t, std::as_const(state)[kPlace]...);
      ((state[kPlace] = V(part_of<kPlace>(next))), ...);
    }
    return state;
  }
};

#define ONEOP_SIDE_EFFECTS                                                                        \
  "a step of oneop::scan did something else when it ran again, so it changes a variable outside " \
  "it. Compute that from the step's number, or keep it in the state"

// The last state has slots. The run that spends them goes through the steps from last to first.
template <class S>
struct Scanner<Variable<S>> {
  template <class V, class Input, class Initial, class Step, size_t... kPlace>
  static ONEOP_FN auto run(const Input& input, int64_t count, const Initial& initial,
                           const Step& step, std::index_sequence<kPlace...> places) {
    constexpr int kSize = sizeof...(kPlace);
    Frame& frame = input.frame();
    const int slots[] = {(void(kPlace), take_slot<V>(frame))...};
    Values<V, kSize> state{{V(value_of(part_of<kPlace>(initial)))...}};
    if (frame.spends(slots[0])) {
      Values<V, kSize> gradient{{gathered_in<V>(frame, slots[kPlace])...}};
      const uint64_t written = go_back(frame, count, step, state, gradient, places);
      frame.require(written == frame.slot(slots[0]).result, ONEOP_SIDE_EFFECTS);
      (give(frame, part_of<kPlace>(initial), adjoint_of(gradient[kPlace])), ...);
    } else {
      uint64_t written = 0;
      const int level = frame.level_of_loop([&] {
        (frame.note(level_of(part_of<kPlace>(initial))), ...);
        written = advance(frame, step, state, 0, count, places);
      });
      if (frame.first_run()) {
        ((frame.slot(slots[kPlace]).level = level), ...);
        frame.slot(slots[0]).result = written;
      }
    }
    using Last = Traced<V, FromSlot>;
    const int own = frame.slot(slots[0]).level;
    return Values<Last, kSize>{{Last(state[kPlace], {{}, slots[kPlace]}, &frame, own)...}};
  }

 private:
  template <class V>
  static ONEOP_FN Traced<V, FromVariable<V>> traced(Frame& frame, const V& value, V& gradient) {
    return {value, {{}, &gradient}, &frame};
  }

  // This and go_back() give a digest of where the steps wrote.
  template <class V, int kSize, class Step, size_t... kPlace>
  static ONEOP_FN uint64_t advance(Frame& frame, const Step& step, Values<V, kSize>& state,
                                   int64_t begin, int64_t end, std::index_sequence<kPlace...>) {
    uint64_t digest = 0;
    for (int64_t t = begin; t < end; ++t) {
      frame.evaluate([&] {
        V unused(0);
        const uint64_t outer = frame.start_digest();
        const auto next = step(t, traced(frame, state[kPlace], unused)...);
        digest += frame.end_digest(outer, t);
        (frame.note(level_of(part_of<kPlace>(next))), ...);
        ((state[kPlace] = V(value_of(part_of<kPlace>(next)))), ...);
      });
    }
    return digest;
  }

  // A GPU's compiler may round two copies of a step differently, so only the CPU can tell.
  template <class V>
  static ONEOP_FN void expect_repeated(const Frame& frame, const V& again, const V& before) {
    const auto differs = again != before && !is_nan(before);
    bool same = true;
    if constexpr (varies<V>) {
      same = (differs.bits() & first_lanes(differs.live)) == 0;
    } else {
      same = !differs;
    }
    frame.expect(same, ONEOP_SIDE_EFFECTS);
  }

  // Turns the first state into the last, and the gradient of the last into that of the first.
  template <class V, int kSize, class Step, size_t... kPlace>
  static ONEOP_FN uint64_t go_back(Frame& frame, int64_t count, const Step& step,
                                   Values<V, kSize>& state, Values<V, kSize>& gradient,
                                   std::index_sequence<kPlace...> places) {
    using Kept = Values<V, kSize>;
#ifdef __CUDA_ARCH__
    constexpr int64_t kRoom = kFewestCheckpoints;
#else
    constexpr int64_t kRoom = max<int64_t>(kFewestCheckpoints, 98304 / sizeof(Kept));
#endif
    union Checkpoints {
      ONEOP_FN Checkpoints() {}  // NOLINT(*-member-init): nothing is to be cleared
      Kept at[kRoom];
    } kept;
    new (&kept.at[0]) Kept{{state[kPlace]...}};
    const auto forwards = [&](int64_t place, int64_t begin, int64_t end) {
      Kept own{{kept.at[place][kPlace]...}};
      advance(frame, step, own, begin, end, places);
      new (&kept.at[place + 1]) Kept{{own[kPlace]...}};
    };
    uint64_t digest = 0;
    Kept later{{state[kPlace]...}};
    const auto back = [&](int64_t place, int64_t t) {
      Kept earlier{{(void(kPlace), V(0))...}};
      frame.differentiate(frame.has_outputs(), [&](bool first_run) {
        const uint64_t outer = frame.start_digest();
        const auto next = step(t, traced(frame, kept.at[place][kPlace], earlier[kPlace])...);
        const uint64_t written = frame.end_digest(outer, t);
        if (!first_run) return;
        digest += written;
        (give(frame, part_of<kPlace>(next), adjoint_of(gradient[kPlace])), ...);
        const Kept own{{V(value_of(part_of<kPlace>(next)))...}};
        if (t == count - 1) {
          ((state[kPlace] = own[kPlace]), ...);
        } else {
          (expect_repeated(frame, own[kPlace], later[kPlace]), ...);
        }
      });
      ((later[kPlace] = kept.at[place][kPlace]), ...);
      ((gradient[kPlace] = earlier[kPlace]), ...);
    };
    visit_backwards(count, kRoom, forwards, back);
    return digest;
  }
};

#undef ONEOP_SIDE_EFFECTS

template <template <class> class Holder, class T>
std::remove_const_t<T> element_type_of(const Holder<T>& tensor);

template <class Input, class Step, class... Xs>
ONEOP_FN auto scan_state(const Input& input, int64_t count, const State<Xs...>& initial,
                         const Step& step) {
  using T = decltype(element_type_of(input));
  using All = decltype((std::declval<ValueOf<Xs>>() + ... + 0.0F));
  using V = decltype(cast<T>(std::declval<All>()));
  return Scanner<T>::template run<V>(input, count, initial, step, std::index_sequence_for<Xs...>{});
}

}  // namespace detail

// Repeats h = step(t, h) for t from 0 to below `count`, and returns the last h. A step may write to
// the outputs, but must leave the variables outside it alone. `input` is one of the kernel's inputs
// of type T: the state is a Compute<T>, or a Varying if `initial` differs between lanes.
//
// For several values, start from State(h, c), take them as step(t, h, c), and return a State. The
// result then has last[0] and last[1].
template <class Input, class Initial, class Step>
ONEOP_FN auto scan(const Input& input, int64_t count, const Initial& initial, const Step& step) {
  if constexpr (detail::is_state<Initial>) {
    return detail::scan_state(input, count, initial, step);
  } else {
    const auto single = [&](int64_t t, const auto& h) { return State(step(t, h)); };
    return detail::scan_state(input, count, State(initial), single)[0];
  }
}

}  // namespace oneop
